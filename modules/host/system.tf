locals {
  # Unlike comparisons with null, these are known at plan even if the values are not.
  has_flake       = provider::cloudless::any_set([var.flake])
  has_disk_script = provider::cloudless::any_set([var.disk_script])
  has_image_url   = provider::cloudless::any_set([var.image_url])

  # The install leaves a host that runs NixOS alone. So it does not hang on the
  # catalog, which may gain a NixOS image after the VM booted another.
  installs = !local.has_image_url && (local.has_flake || local.has_disk_script)

  system      = local.has_flake ? one(data.cloudless_nixos_system.this[*].path) : var.system
  disk_script = local.has_flake ? one(data.cloudless_nixos_system.this[*].disk_script) : var.disk_script

  # Both are null without a flake.
  evaluated  = one(data.cloudless_nixos_system.this[*])
  derivation = one(data.cloudless_nixos_system.this[*].derivation)

  # A host key among the secrets is not on the stock image yet, so ssh.host_key cannot apply there.
  brings_host_key = anytrue([for secret in var.secrets : can(regex("/etc/ssh/ssh_host_[^/]*_key$", secret.path))])
  stock_host_key  = local.brings_host_key ? null : var.ssh.host_key

  ssh = merge(local.routed_ssh, {
    host_key = var.ssh.host_key != null ? var.ssh.host_key : one(cloudless_nixos_install.this[*].host_key)
  })

  # An image lets root in on the default port, whatever the system will say.
  initial_ssh = var.ssh.user == null && var.ssh.port == null ? null : merge(local.ssh, { user = null, port = null })

  # State of an older provider has neither ID until its first refresh.
  instance_id = coalesce(cloudless_vm.this.instance_id, cloudless_vm.this.id)
  first_id    = coalesce(cloudless_vm.this.first_id, cloudless_vm.this.id)
}

# Keeps the answer that held when the VM was made, and stops a plan that would rent one with no way to NixOS.
resource "terraform_data" "gets_nixos" {
  input = local.installs || !module.image.needs_install

  lifecycle {
    ignore_changes       = [input]
    replace_triggered_by = [terraform_data.size.triggers_replace[1]] # the cluster

    postcondition {
      condition     = self.input
      error_message = "Fluence's catalog has no NixOS image, so NixOS must be installed. Give a flake, or a disk_script beside system, or the image_url of a NixOS image."
    }
  }
}

# This only evaluates. The install and the deployment each build what the server needs from them.
data "cloudless_nixos_system" "this" {
  count = local.has_flake && (var.deploy || local.installs) ? 1 : 0

  flake         = var.flake
  values        = var.values
  nix_arguments = var.nix_arguments
  installer     = local.installs
  build         = false
}

resource "cloudless_nixos_install" "this" {
  count = local.installs ? 1 : 0

  system          = local.system
  disk_script     = local.disk_script
  host            = local.address
  instance_id     = local.first_id
  authorized_keys = var.authorized_keys
  kexec           = var.kexec
  kexec_sha256    = var.kexec_sha256

  derivation             = local.derivation
  disk_script_derivation = one(data.cloudless_nixos_system.this[*].disk_script_derivation)
  derivation_from        = local.evaluated
  build_on_target        = var.build_on_target

  allow_erase = var.allow_erase || !local.imported

  secrets = {
    for name, secret in var.secrets : name => merge(secret, { content_wo = lookup(var.secret_contents, name, null) })
  }
  disk_secrets = {
    for name, secret in var.disk_secrets :
    name => merge(secret, { content_wo = lookup(var.secret_contents, name, null) })
  }

  ssh            = merge(local.routed_ssh, { user = module.image.user, port = null, host_key = local.stock_host_key })
  installed_user = var.ssh.user
  installed_port = var.ssh.port

  lifecycle {
    ignore_changes = [
      system, disk_script, authorized_keys, kexec, kexec_sha256, allow_erase, secrets, disk_secrets,
      ssh, installed_user, installed_port,
    ]
  }
}
