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
variable "system" { type = string }
variable "disk_script" { type = string }

provider "cloudless" {
  ssh = { private_key = var.private_key, config_file = "none" }
}

data "cloudless_cluster" "main" {
  region = "DE"
}

data "cloudless_vm_configuration" "small" {
  slug = "cpu-regular-2vcpu-4gb"
}

locals {
  cluster_id = data.cloudless_cluster.main.id
}

resource "cloudless_ssh_key" "operator" {
  name       = "operator"
  public_key = var.public_key
}

resource "cloudless_vpc" "main" {
  name       = "main"
  cluster_id = local.cluster_id
}

resource "cloudless_subnet" "main" {
  name      = "main"
  vpc_id    = cloudless_vpc.main.id
  ipv4_cidr = "10.1.0.0/24"
}

resource "cloudless_security_group" "web" {
  name         = "web"
  vpc_id       = cloudless_vpc.main.id
  ingress_mode = "allow_listed"

  ingress {
    protocol = "tcp"
    ports    = "22"
    cidr     = "0.0.0.0/0"
  }

  ingress {
    protocol = "icmp"
    cidr     = "::/0"
  }
}

resource "cloudless_storage" "data" {
  name         = "data"
  cluster_id   = local.cluster_id
  storage_type = "NVME"
  volume_gb    = 10
  replicated   = true

  deletion_protection = false
}

resource "cloudless_vm" "web" {
  name             = "web"
  cluster_id       = local.cluster_id
  configuration_id = data.cloudless_vm_configuration.small.id
  ssh_key_ids      = [cloudless_ssh_key.operator.id]
  data_disk_ids    = [cloudless_storage.data.id]
  cloud_init       = "#cloud-config\n"
  keep_boot_disk   = true

  boot_disk {
    volume_gb = 25
    os_image  = "ubuntu-24-04-x64"
  }

  network_interface {
    type      = "private"
    subnet_id = cloudless_subnet.main.id
  }

  network_interface {
    type              = "public"
    security_group_id = cloudless_security_group.web.id
  }

  timeouts {
    create = "10m"
  }
}

resource "cloudless_nixos_install" "web" {
  system          = var.system
  disk_script     = var.disk_script
  host            = cloudless_vm.web.public_ip_address
  instance_id     = cloudless_vm.web.id
  ssh             = { user = "ubuntu" }
  authorized_keys = [var.public_key]

  secrets = { first = { content_wo = "not a real secret", content_wo_version = 1 } }
}

resource "cloudless_nixos_deployment" "web" {
  system      = var.system
  host        = cloudless_vm.web.public_ip_address
  instance_id = cloudless_vm.web.id
  ssh         = { host_key = cloudless_nixos_install.web.host_key }

  health_checks    = [{ command = "true", timeout = "20s" }]
  keep_generations = 5
  boot_timeout     = "5m"
  rollout          = { group = "web", max_parallel = 2 }
  hooks            = { before = [{ command = "true" }], after = [{ command = "true", local = true }] }
  runtime_values   = { name = "web", ports = [80, 443] }

  secrets = {
    file   = { source_file = "main.tf", mode = "0440", reactivate = true }
    inline = { content_wo = "not a real secret", content_wo_version = 1 }
  }
}

resource "cloudless_nixos_data_disks" "web" {
  host        = cloudless_nixos_deployment.web.host
  instance_id = cloudless_vm.web.id
  ssh         = { host_key = cloudless_nixos_install.web.host_key }

  disks = {
    data = { id = cloudless_storage.data.id, size_gb = cloudless_storage.data.volume_gb, format = "ext4" }
  }
}

resource "cloudless_ssh_ports" "web" {
  host = cloudless_vm.web.public_ip_address
  port = 2222
}

# A second VM in the older spelling, with attachments.

resource "cloudless_storage" "boot" {
  name         = "boot"
  cluster_id   = local.cluster_id
  storage_type = "NVME"
  volume_gb    = 25
  replicated   = false
  os_image     = "https://example.org/nixos.qcow2"
}

resource "cloudless_vm" "old" {
  name             = "old"
  cluster_id       = local.cluster_id
  configuration_id = data.cloudless_vm_configuration.small.id

  boot_disk {
    storage_id = cloudless_storage.boot.id
  }
}

resource "cloudless_public_ip" "old" {
  name         = "old"
  cluster_id   = local.cluster_id
  address_type = "V4"
}

resource "cloudless_security_group" "old" {
  name         = "old"
  cluster_id   = local.cluster_id
  ingress_mode = "deny_all"
}

resource "cloudless_security_group_attachment" "old" {
  network_interface_id = cloudless_vm.old.network_interface_ids[0]
  security_group_id    = cloudless_security_group.old.id
}

resource "cloudless_vm_public_ip_attachment" "old" {
  vm_id        = cloudless_vm.old.id
  public_ip_id = cloudless_public_ip.old.id
}

# What a private host has.

resource "cloudless_public_ip" "disabled" {
  enabled    = false
  cluster_id = local.cluster_id
  name       = "disabled"
}

resource "cloudless_security_group" "peers" {
  cluster_id   = local.cluster_id
  name         = "peers"
  ingress_mode = "external"
}

resource "cloudless_security_group_ingress" "peers" {
  security_group_id = cloudless_security_group.peers.id
  ingress_mode      = "allow_listed"

  ingress {
    protocol          = "all"
    security_group_id = cloudless_security_group.peers.id
  }
}
