terraform {
  required_providers {
    cloudless = { source = "cloudless/cloudless" }
  }
}

variable "private_key_file" {
  description = "SSH key that logs in to the VM. Its public half lies beside it, ending in .pub."
  type        = string
  default     = "~/.ssh/id_ed25519"
}

variable "system" {
  description = "The system to deploy: a store path, or a link to one such as nix-build leaves."
  type        = string
  default     = "./result"
}

data "cloudless_cluster" "main" {
  region = "DE"
}

data "cloudless_vm_configuration" "small" {
  slug = "cpu-regular-2vcpu-4gb"
}

# Every sandbox guest has Nix. On Fluence this image needs cloudless_nixos_install first.
data "cloudless_default_image" "stock" {
  slug = "ubuntu-24-04-x64"
}

resource "cloudless_ssh_key" "operator" {
  name       = "operator"
  public_key = file(pathexpand("${var.private_key_file}.pub"))
}

resource "cloudless_vm" "web" {
  for_each = toset(["a", "b", "c"])

  name             = "web-${each.key}"
  cluster_id       = data.cloudless_cluster.main.id
  configuration_id = data.cloudless_vm_configuration.small.id
  ssh_key_ids      = [cloudless_ssh_key.operator.id]

  boot_disk {
    volume_gb = 25
    image_id  = data.cloudless_default_image.stock.id
  }

  network_interface {
    type = "public"
  }
}

resource "cloudless_nixos_deployment" "web" {
  for_each = cloudless_vm.web

  system      = var.system
  host        = each.value.public_ip_address
  instance_id = each.value.id
  ssh         = { private_key_file = var.private_key_file }

  health_checks = [{ command = "systemctl is-active web" }]
  rollout       = { group = "web", max_parallel = 2, soak = "2s" }
}
