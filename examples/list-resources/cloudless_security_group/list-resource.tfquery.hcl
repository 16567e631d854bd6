list "cloudless_security_group" "in_use" {
  provider = cloudless

  config {
    attached = true
  }
}
