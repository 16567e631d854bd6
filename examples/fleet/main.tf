terraform {
  required_providers {
    cloudless = { source = "cloudless/cloudless" }
  }
}

variable "private_key_file" {
  description = "Your SSH key. Its public half lies beside it, ending in .pub."
  type        = string
  default     = "~/.ssh/id_ed25519"
}

variable "image_url" {
  description = "A NixOS image to boot. Without one, NixOS is installed over a stock image."
  type        = string
  default     = null
}

variable "hosts" {
  description = "The size of each host, by name."
  type        = map(string)
  default = {
    app = "cpu-regular-2vcpu-4gb"
    db  = "cpu-regular-4vcpu-8gb"
  }
}

data "cloudless_cluster" "main" {
  region = "DE"
}

resource "cloudless_ssh_key" "operator" {
  name       = "operator"
  public_key = file(pathexpand("${var.private_key_file}.pub"))
}

resource "cloudless_vpc" "fleet" {
  name       = "fleet"
  cluster_id = data.cloudless_cluster.main.id
}

resource "cloudless_subnet" "fleet" {
  name       = "fleet"
  vpc_id     = cloudless_vpc.fleet.id
  cluster_id = cloudless_vpc.fleet.cluster_id
  ipv4_cidr  = "10.20.0.0/24"
}

# Instances of one module cannot read each other's outputs, so renting and deploying are two steps.
module "host" {
  source   = "../../modules/host"
  for_each = var.hosts

  name      = each.key
  region    = "DE"
  size      = each.value
  subnet    = cloudless_subnet.fleet
  image_url = var.image_url

  ssh_key_ids = [cloudless_ssh_key.operator.id]
  ssh         = { private_key_file = var.private_key_file }

  flake  = ".#node"
  deploy = false
}

locals {
  peers = { for name, host in module.host : name => host.private_address }
}

module "nixos" {
  source   = "../../modules/nixos"
  for_each = var.hosts

  host        = module.host[each.key].address
  instance_id = module.host[each.key].instance_id
  ssh         = module.host[each.key].ssh

  flake  = ".#node"
  values = { name = each.key, peers = local.peers }
}

output "private_addresses" {
  description = "What NAME.internal resolves to on every host."
  value       = local.peers
}

output "ssh_commands" {
  description = "Logs in to each host."
  value       = { for name, host in module.host : name => host.ssh_command }
}
