terraform {
  required_providers {
    cloudless = { source = "cloudless/cloudless" }
  }
}

variable "public_key" {
  description = "The key that the tests log in with."
  type        = string
}

data "cloudless_vm_offers" "all" {}

resource "cloudless_ssh_key" "operator" {
  name       = "operator"
  public_key = var.public_key
}

resource "cloudless_vm" "target" {
  name             = "target"
  cluster_id       = data.cloudless_vm_offers.all.offers[0].cluster_id
  configuration_id = data.cloudless_vm_offers.all.offers[0].configuration_id
  ssh_key_ids      = [cloudless_ssh_key.operator.id]

  boot_disk {
    volume_gb = 25
    os_image  = "https://example.org/nixos.qcow2"
  }

  network_interface {
    type = "public"
  }
}

data "cloudless_nixos_system" "prebuilt" {
  flake  = "../..#web"
  values = { name = "prebuilt" }
}

output "system" {
  description = "A system that is built already."
  value       = data.cloudless_nixos_system.prebuilt.path
}

output "host" {
  description = "Where to deploy."
  value       = "root@${cloudless_vm.target.public_ip_address}"
}
