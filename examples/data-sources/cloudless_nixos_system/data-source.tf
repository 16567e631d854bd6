# The configuration reads the domain as `terraform.domain`.
data "cloudless_nixos_system" "web" {
  flake  = ".#web"
  values = { domain = "example.org" }
}

resource "cloudless_nixos_deployment" "web" {
  system = data.cloudless_nixos_system.web.path
  host   = "root@example.org"
}
