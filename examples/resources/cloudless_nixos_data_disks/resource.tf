variable "vm" {
  description = "A VM that runs NixOS."
  type        = object({ id = string, public_ip_address = string })
}

variable "disk" {
  description = "The cloudless_storage that is the VM's only data disk."
  type        = object({ id = string, volume_gb = number })
}

resource "cloudless_nixos_data_disks" "db" {
  host        = var.vm.public_ip_address
  instance_id = var.vm.id

  disks = {
    pg = { id = var.disk.id, size_gb = var.disk.volume_gb, format = "ext4" }
  }
}

# The system has fluence.dataDisks.pg.mountPoint = "/var/lib/postgresql".
data "cloudless_nixos_system" "db" {
  flake = ".#db"
}

resource "cloudless_nixos_deployment" "db" {
  system = data.cloudless_nixos_system.db.path
  host   = var.vm.public_ip_address

  # Taken from here, the machine's ID makes the deployment wait for the file system.
  instance_id = cloudless_nixos_data_disks.db.instance_id
}
