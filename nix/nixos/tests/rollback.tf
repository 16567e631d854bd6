terraform {
  required_providers {
    cloudless = { source = "cloudless/cloudless" }
  }
}

variable "system" {
  description = "The store path of the release to deploy."
  type        = string
}

resource "cloudless_nixos_deployment" "host" {
  system          = var.system
  host            = "root@host"
  ssh             = { private_key_file = "/root/key" }
  confirm_timeout = "30s"
}
