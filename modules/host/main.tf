# One NixOS server on Fluence: a firewall, an address, a VM with its disks, the install where the
# image is not NixOS, and the deployment. It calls the modules `image` and `nixos`.

# ./modules holds links to those two. Called by an absolute path, as from the Nix store, a module may not name "..".
module "image" {
  source = "./modules/image"

  url        = var.image_url
  boot_mode  = var.image_boot_mode
  stock_slug = var.stock_slug

  # An image that has left the catalog must not stop the plans of servers that once booted it.
  required = false
}

# The address is a resource of its own, so it outlives the VM. It has no count, which would
# move it in every existing state and break the import blocks that name it.
resource "cloudless_public_ip" "this" {
  enabled      = var.public_ip ? null : false
  name         = var.name
  cluster_id   = local.cluster_id
  address_type = "V4"

  depends_on = [terraform_data.budget]
}

resource "cloudless_vm" "this" {
  name             = var.name
  cluster_id       = local.cluster_id
  configuration_id = terraform_data.size.input
  keep_boot_disk   = true
  ssh_key_ids      = var.ssh_key_ids
  cloud_init       = var.cloud_init
  data_disk_ids    = [for disk in cloudless_storage.data : disk.id]
  adopt_inline     = var.adopt_boot_disk ? true : null

  boot_disk {
    volume_gb = var.boot_disk_gb
    os_image  = module.image.os_image
    boot_mode = module.image.boot_mode
  }

  dynamic "network_interface" {
    for_each = var.private_network ? [var.subnet] : []

    content {
      type              = "private"
      subnet_id         = network_interface.value == null ? null : network_interface.value.id
      static_ips        = var.private_ip == null ? null : [local.private_ip]
      security_group_id = local.private_group_id
    }
  }

  # SSH comes in here, so the replies must leave here.
  dynamic "network_interface" {
    for_each = var.public_ip ? ["public"] : []

    content {
      type              = network_interface.value
      default           = true
      public_ip_id      = cloudless_public_ip.this.id
      security_group_id = cloudless_security_group.this.id
    }
  }

  depends_on = [terraform_data.gets_nixos, cloudless_security_group_ingress.first]

  lifecycle {
    # These count at creation only: a new catalog entry or a rotated key must not erase the server.
    # Version 0.1.0 gave the default route to the private interface, and moving it would restart the server.
    ignore_changes = [
      cluster_id,
      ssh_key_ids,
      cloud_init,
      boot_disk.os_image,
      boot_disk.boot_mode,
      network_interface[1].default,
    ]
    # That is the cluster.
    replace_triggered_by = [terraform_data.size.triggers_replace[1]]

    precondition {
      condition     = var.jump_host == null ? true : lower(trimspace(var.jump_host.cluster_id)) == lower(trimspace(local.cluster_id))
      error_message = "The server ${var.name} is in another cluster than its jump host, which therefore cannot reach it. Give both the same subnet or cluster_id."
    }

    precondition {
      condition     = var.jump_host == null ? true : lower(var.jump_host.vpc_id) == lower(cloudless_security_group.this.vpc_id)
      error_message = "The server ${var.name} is in another VPC than its jump host, which therefore cannot reach it. Give both a subnet of one VPC."
    }

    postcondition {
      condition     = var.public_ip || self.private_ip_address != null
      error_message = "Fluence reports no private address for the server ${var.name}, so it cannot be reached. Set private_ip."
    }

    # Only an imported VM can be elsewhere. Moving it would erase it, and cost its address.
    postcondition {
      condition     = !coalesce(self.imported, false) || self.cluster_id == lower(trimspace(local.cluster_id))
      error_message = "The imported VM is in another cluster than the module has chosen. Set cluster_id = \"${self.cluster_id}\"."
    }
  }
}
