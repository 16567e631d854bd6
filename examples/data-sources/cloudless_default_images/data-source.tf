data "cloudless_default_images" "all" {}

output "slugs" {
  value = data.cloudless_default_images.all.images[*].slug
}
