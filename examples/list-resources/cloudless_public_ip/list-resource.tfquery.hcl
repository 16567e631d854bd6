list "cloudless_public_ip" "all" {
  provider = cloudless
}
