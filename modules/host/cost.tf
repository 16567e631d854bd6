data "cloudless_vm_estimate" "this" {
  name             = var.name
  cluster_id       = local.cluster_id
  configuration_id = local.configuration_id

  # A size that has left the catalog has no price, and its servers must still plan.
  required = false

  boot_disk {
    volume_gb = var.boot_disk_gb
  }

  dynamic "data_disk" {
    for_each = var.data_disks

    content {
      volume_gb  = data_disk.value.size_gb
      replicated = data_disk.value.replicated
    }
  }

  # A private interface costs nothing.
  network_interface {
    type = var.public_ip ? "public" : "private"
  }
}

locals {
  monthly_cost = tonumber(data.cloudless_vm_estimate.this.monthly_total)
}

# Everything that is billed waits for this, in case the price is known only at apply.
resource "terraform_data" "budget" {
  lifecycle {
    precondition {
      condition     = var.max_monthly_cost == null || local.monthly_cost == null || local.monthly_cost <= var.max_monthly_cost
      error_message = "The server ${var.name} would cost ${jsonencode(local.monthly_cost)} USD a month, which is over its max_monthly_cost of ${jsonencode(var.max_monthly_cost)}. Choose a smaller size or smaller disks, or raise the limit."
    }

    precondition {
      condition     = var.max_monthly_cost == null || local.monthly_cost != null || local.offered_size == null
      error_message = "Fluence gives no price for the server ${var.name}, so max_monthly_cost cannot be checked. Remove the limit, or mend the cause: ${coalesce(data.cloudless_vm_estimate.this.refusal, "none given")}"
    }
  }
}
