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

data "cloudless_cluster" "main" {
  region = "DE"
}

data "cloudless_vm_configuration" "small" {
  slug = "cpu-regular-2vcpu-4gb"
}

data "cloudless_default_image" "ubuntu" {
  slug = "ubuntu-24-04-x64"
}

resource "cloudless_ssh_key" "operator" {
  name       = "operator"
  public_key = file(pathexpand("${var.private_key_file}.pub"))
}

resource "cloudless_vpc" "main" {
  name       = "main"
  cluster_id = data.cloudless_cluster.main.id
}

resource "cloudless_subnet" "main" {
  name      = "main"
  vpc_id    = cloudless_vpc.main.id
  ipv4_cidr = "10.20.0.0/24"
}

resource "cloudless_security_group" "ssh" {
  name         = "ssh-only"
  vpc_id       = cloudless_vpc.main.id
  ingress_mode = "allow_listed"

  ingress {
    protocol = "tcp"
    ports    = "22"
    cidr     = "0.0.0.0/0"
  }
}

resource "cloudless_storage" "boot" {
  name         = "app-boot"
  cluster_id   = data.cloudless_cluster.main.id
  storage_type = "NVME"
  volume_gb    = 25
  replicated   = false
  image_id     = data.cloudless_default_image.ubuntu.id

  lifecycle {
    # A republished image has a new ID, which would replace the disk.
    ignore_changes = [image_id]
  }
}

resource "cloudless_vm" "app" {
  name             = "app"
  cluster_id       = data.cloudless_cluster.main.id
  configuration_id = data.cloudless_vm_configuration.small.id
  ssh_key_ids      = [cloudless_ssh_key.operator.id]

  boot_disk {
    storage_id = cloudless_storage.boot.id
  }

  network_interface {
    type      = "private"
    subnet_id = cloudless_subnet.main.id
  }

  network_interface {
    type              = "public"
    security_group_id = cloudless_security_group.ssh.id
  }
}

output "ssh_command" {
  description = "Logs in to the VM."
  value       = "ssh -i ${var.private_key_file} ${data.cloudless_default_image.ubuntu.username}@${cloudless_vm.app.public_ip_address}"
}
