variable "flake" {
  type    = string
  default = null
}

# `var.flake != null` would fail the plan while the flake is not known.
data "cloudless_nixos_system" "web" {
  count = provider::cloudless::any_set([var.flake]) ? 1 : 0

  flake = var.flake
}
