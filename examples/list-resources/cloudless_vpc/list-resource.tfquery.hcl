# Without a filter, the list also has the VPCs that Fluence made for the account.
list "cloudless_vpc" "backend" {
  provider = cloudless

  config {
    names = ["backend"]
  }
}
