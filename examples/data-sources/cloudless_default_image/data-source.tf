data "cloudless_default_image" "ubuntu" {
  slug = "ubuntu-24-04-x64"
}

output "login" {
  value = data.cloudless_default_image.ubuntu.username
}
