terraform {
  required_providers {
    cloudless = { source = "cloudless/cloudless" }
  }
}

variable "private_key" {
  type      = string
  ephemeral = true
}

variable "public_key" { type = string }

provider "cloudless" {
  ssh = { private_key = var.private_key, config_file = "none" }
}

data "cloudless_cluster" "main" {
  region = "DE"
}

data "cloudless_vm_configuration" "small" {
  slug = "cpu-regular-2vcpu-4gb"
}

resource "cloudless_ssh_key" "operator" {
  name       = "operator"
  public_key = var.public_key
}

resource "cloudless_storage" "pg" {
  name                = "pg"
  cluster_id          = data.cloudless_cluster.main.id
  volume_gb           = 5
  deletion_protection = false
}

resource "cloudless_vm" "db" {
  name             = "db"
  cluster_id       = data.cloudless_cluster.main.id
  configuration_id = data.cloudless_vm_configuration.small.id
  ssh_key_ids      = [cloudless_ssh_key.operator.id]
  data_disk_ids    = [cloudless_storage.pg.id]

  boot_disk {
    volume_gb = 25
    os_image  = "https://example.org/nixos.qcow2"
  }

  network_interface {
    type = "public"
  }
}

resource "cloudless_nixos_data_disks" "db" {
  host        = cloudless_vm.db.public_ip_address
  instance_id = cloudless_vm.db.id

  disks = {
    pg = { id = cloudless_storage.pg.id, size_gb = cloudless_storage.pg.volume_gb, format = "ext4" }
  }
}
