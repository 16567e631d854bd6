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

  # The install starts its installer with kexec, which is reported to fail on Ubuntu 26.04 with 4 GB of
  # memory. So the releases that are commonly installed over this way come before any newer one.
  preferred_slugs = ["ubuntu-24-04-x64", "ubuntu-22-04-x64", "debian-12-x64"]

  given_slugs  = compact([var.stock_slug == null ? "" : lower(trimspace(var.stock_slug))])
  wanted_slugs = coalescelist(local.given_slugs, local.preferred_slugs)

  wanted_stock = flatten([for slug in local.wanted_slugs : [for image in local.catalog : image if image.slug == slug]])
  other_stock = concat(
    [for image in local.latest_first : image if length(local.given_slugs) == 0 && startswith(image.slug, "ubuntu")],
    [for image in local.catalog : image if length(local.given_slugs) == 0 && image.is_default],
  )

  from_catalog = try(concat(local.nixos, local.wanted_stock, local.other_stock)[0], null)
}
