terraform {
  required_providers {
    cloudless = { source = "cloudless/cloudless" }
  }
}

variable "host" {
  description = "The name of the node to deploy to."
  type        = string
}

variable "system" {
  description = "The store path of the release to deploy."
  type        = string
}

resource "cloudless_nixos_deployment" "host" {
  system          = var.system
  host            = "root@${var.host}"
  ssh             = { private_key_file = "/root/key" }
  reboot          = "if_needed"
  confirm_timeout = "30s"
}
