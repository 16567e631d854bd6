# The data disks are resources of their own, so they outlive the VM.

variable "data_disks" {
  description = "Data disks by name. They can grow in place and outlive the VM. `format = \"ext4\"` gives a blank one a file system with its name as the label. Removing or renaming one, or changing `replicated`, deletes its data, and `protect` fails any plan that would."
  type = map(object({
    size_gb    = number
    replicated = optional(bool, false)
    format     = optional(string)
    protect    = optional(bool, false)
  }))
  default  = {}
  nullable = false

  validation {
    condition     = alltrue([for name in keys(var.data_disks) : can(regex("^[a-z0-9]([a-z0-9-]*[a-z0-9])?$", name))])
    error_message = "A data disk's name has lower-case letters, digits and inner hyphens."
  }

  validation {
    condition     = alltrue([for disk in var.data_disks : disk.size_gb >= 1 && floor(disk.size_gb) == disk.size_gb])
    error_message = "A data disk has a whole number of GB, at least 1."
  }
}

resource "cloudless_storage" "data" {
  for_each = var.data_disks

  name         = trim(substr("${var.name}-${each.key}", -min(25, length("${var.name}-${each.key}")), -1), "-")
  cluster_id   = local.cluster_id
  storage_type = "NVME"
  volume_gb    = each.value.size_gb
  replicated   = each.value.replicated

  # State that has never had this argument holds null, and false would plan an update.
  deletion_protection = each.value.protect ? true : null

  depends_on = [terraform_data.budget]
}

# This runs after the install and before the deployment, whose services need the disks.
resource "cloudless_nixos_data_disks" "this" {
  count = local.formats_disks ? 1 : 0

  host        = local.address
  instance_id = local.instance_id
  ssh         = local.ssh
  initial_ssh = local.initial_ssh

  disks = {
    for name, disk in var.data_disks :
    name => { id = cloudless_storage.data[name].id, size_gb = disk.size_gb, format = disk.format }
  }

  dynamic "timeouts" {
    for_each = var.timeouts[*]

    content {
      create = timeouts.value.create
      update = timeouts.value.update
    }
  }
}

locals {
  formats_disks = anytrue([for disk in var.data_disks : trimspace(disk.format) != "" if disk.format != null])

  # The deployment takes the machine from here, so it waits for the data disks.
  instance_with_disks = local.formats_disks ? one(cloudless_nixos_data_disks.this[*].instance_id) : local.instance_id
}

output "data_disk_ids" {
  description = "IDs of the data disks by name."
  value       = { for name, disk in cloudless_storage.data : name => disk.id }
}
