terraform {
  required_providers { cloudless = { source = "cloudless/cloudless" } }
}

variable "private_key_file" {
  description = "Your SSH key. Its public half lies beside it, ending in .pub."
  type        = string
  default     = "~/.ssh/id_ed25519"
}

locals {
  balancers = { a = "10.20.0.11", b = "10.20.0.12" }
  apps      = { a = "10.20.0.21", b = "10.20.0.22", c = "10.20.0.23" }
}

data "cloudless_cluster" "main" { region = "DE" }

resource "cloudless_ssh_key" "operator" {
  name       = "operator"
  public_key = file(pathexpand("${var.private_key_file}.pub"))
}

resource "cloudless_vpc" "tiers" {
  name       = "tiers"
  cluster_id = data.cloudless_cluster.main.id
}

resource "cloudless_subnet" "tiers" {
  name      = "tiers"
  vpc_id    = cloudless_vpc.tiers.id
  ipv4_cidr = "10.20.0.0/24"
}

module "lb" {
  source      = "../../modules/host"
  for_each    = local.balancers
  name        = "lb-${each.key}"
  region      = "DE"
  size        = "cpu-shared-2vcpu-2gb"
  subnet      = cloudless_subnet.tiers
  private_ip  = each.value
  tcp_ports   = [80]
  ssh_key_ids = [cloudless_ssh_key.operator.id]
  ssh         = { private_key_file = var.private_key_file }
  flake       = ".#lb"
  values      = { apps = local.apps }
  rollout     = { group = "lb" }
}

module "app" {
  source          = "../../modules/host"
  for_each        = local.apps
  name            = "app-${each.key}"
  region          = "DE"
  size            = "cpu-regular-2vcpu-4gb"
  subnet          = cloudless_subnet.tiers
  public_ip       = false
  jump_host       = module.lb["a"]
  private_ip      = each.value
  private_ingress = [{ ports = "8080", cidrs = values(local.balancers) }]
  ssh_key_ids     = [cloudless_ssh_key.operator.id]
  ssh             = { private_key_file = var.private_key_file }
  flake           = ".#app"
  values          = { database = module.db.address }
  health_checks   = [{ command = "curl -fsS http://${each.value}:8080/", timeout = "10s" }]
  rollout         = { group = "app", soak = "2s" }
  hooks           = { before = [{ command = "touch /var/lib/drained && sleep 2" }], after = [{ command = "rm -f /var/lib/drained" }] }
}

module "db" {
  source          = "../../modules/host"
  name            = "db"
  region          = "DE"
  size            = "cpu-regular-2vcpu-4gb"
  subnet          = cloudless_subnet.tiers
  public_ip       = false
  jump_host       = module.lb["a"]
  private_ip      = "10.20.0.31"
  private_ingress = [{ ports = "5432", cidrs = values(local.apps) }]
  data_disks      = { pg = { size_gb = 50, format = "ext4", protect = true } }
  ssh_key_ids     = [cloudless_ssh_key.operator.id]
  ssh             = { private_key_file = var.private_key_file }
  flake           = ".#db"
  values          = { apps = local.apps }
  health_checks   = [{ command = "systemctl is-active postgresql" }]
}

output "addresses" { value = values(module.lb)[*].address }
