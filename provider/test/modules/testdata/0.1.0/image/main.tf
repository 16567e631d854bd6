# Chooses a VM's boot image: your own NixOS image, else a NixOS image of the catalog, else a stock
# one to install over. The choice follows the catalog, so a VM should ignore later changes to it.

data "cloudless_default_images" "catalog" {}

locals {
  # Terraform warns about any use of a whole image, which has a deprecated attribute.
  catalog = [
    for image in data.cloudless_default_images.catalog.images :
    { id = image.id, slug = image.slug, distribution = image.distribution, username = image.username, is_default = image.is_default }
  ]

  # Slugs carry the release, so the last in order is the latest.
  latest_first = flatten([
    for slug in reverse(sort(distinct(local.catalog[*].slug))) : [for image in local.catalog : image if image.slug == slug]
  ])

  nixos = [for image in local.latest_first : image if strcontains(lower("${image.distribution} ${image.slug}"), "nixos")]

  named_stock = [for image in local.catalog : image if image.slug == lower(coalesce(var.stock_slug, "ubuntu-24-04-x64"))]
  other_stock = concat(
    [for image in local.latest_first : image if var.stock_slug == null && startswith(image.slug, "ubuntu")],
    [for image in local.catalog : image if var.stock_slug == null && image.is_default],
  )

  from_catalog = try(concat(local.nixos, local.named_stock, local.other_stock)[0], null)
}
