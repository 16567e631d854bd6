list "cloudless_vm" "web" {
  provider = cloudless

  config {
    name_regex = "^web"
  }
}
