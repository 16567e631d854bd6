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

variable "image" {
  description = "Slug of the stock image, which also decides between BIOS and EFI."
  type        = string
  default     = "ubuntu-24-04-x64"
}

variable "installer" {
  description = "Path of the kexec installer's tarball."
  type        = string
}

variable "system" {
  description = "The system to install and deploy: a store path, or a link to one such as nix-build leaves."
  type        = string
}

variable "disk_script" {
  description = "The script that formats the boot disk: a store path, or a link to one."
  type        = string
}

variable "age_key_file" {
  description = "The key with which the system's activation decrypts /run/secrets/token, if it has such a secret."
  type        = string
  default     = null
}

variable "confirm_timeout" {
  description = "How long the host waits for a deploy to be confirmed. An emulated machine needs more than a real one."
  type        = string
  default     = "3m"
}

locals {
  has_secret    = var.age_key_file != null
  secrets       = local.has_secret ? { "age.key" = { source_file = var.age_key_file } } : null
  secret_checks = local.has_secret ? [{ command = "test -s /run/secrets/token" }] : []
}

provider "cloudless" {
  ssh = { private_key_file = var.private_key_file }
}

data "cloudless_cluster" "main" {
  region = "DE"
}

data "cloudless_vm_configuration" "small" {
  slug = "cpu-shared-2vcpu-2gb"
}

resource "cloudless_ssh_key" "operator" {
  name       = "operator"
  public_key = file(pathexpand("${var.private_key_file}.pub"))
}

resource "cloudless_security_group" "web" {
  name         = "web"
  cluster_id   = data.cloudless_cluster.main.id
  ingress_mode = "allow_listed"

  dynamic "ingress" {
    for_each = ["22", "8080"]
    content {
      protocol = "tcp"
      ports    = ingress.value
      cidr     = "0.0.0.0/0"
    }
  }
}

# It is as large as the boot disk, so the install cannot tell the two apart by size.
resource "cloudless_storage" "data" {
  name       = "data"
  cluster_id = data.cloudless_cluster.main.id
  volume_gb  = 25
}

resource "cloudless_vm" "web" {
  name             = "web"
  cluster_id       = data.cloudless_cluster.main.id
  configuration_id = data.cloudless_vm_configuration.small.id
  ssh_key_ids      = [cloudless_ssh_key.operator.id]
  data_disk_ids    = [cloudless_storage.data.id]

  boot_disk {
    volume_gb = 25
    os_image  = var.image
  }

  network_interface {
    type = "private"
  }

  network_interface {
    type              = "public"
    default           = true
    security_group_id = cloudless_security_group.web.id
  }
}

resource "cloudless_nixos_install" "web" {
  system      = var.system
  disk_script = var.disk_script
  kexec       = var.installer
  host        = cloudless_vm.web.public_ip_address
  instance_id = cloudless_vm.web.id
  ssh         = { user = "ubuntu" }
  secrets     = local.secrets

  timeouts {
    create = "20m"
  }
}

resource "cloudless_nixos_deployment" "web" {
  system      = var.system
  host        = cloudless_vm.web.public_ip_address
  instance_id = cloudless_vm.web.id
  ssh         = { host_key = cloudless_nixos_install.web.host_key }
  secrets     = local.secrets

  health_checks   = concat([{ url = "http://${cloudless_vm.web.public_ip_address}:8080/" }], local.secret_checks)
  confirm_timeout = var.confirm_timeout
  reboot          = "if_needed"

  timeouts {
    create = "10m"
    read   = "2m"
    update = "10m"
  }
}

output "address" {
  description = "The VM's public address. The page is on port 8080."
  value       = cloudless_vm.web.public_ip_address
}

output "private_address" {
  description = "The VM's address in the default subnet."
  value       = cloudless_vm.web.private_ip_address
}

output "host_key" {
  description = "The host key, as the install found it on the installed system."
  value       = cloudless_nixos_install.web.host_key
}
