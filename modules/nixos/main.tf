# Deploys a flake's configuration or a prebuilt system to any host that runs NixOS.
# `host`, `flake`, `arguments` and `ssh_options` mean what they do in terraform-nixos-ng.

locals {
  arguments   = provider::cloudless::parse_rebuild_arguments(var.arguments)
  ssh_options = provider::cloudless::parse_ssh_options(var.ssh_options)

  # Unlike a comparison with null, this is known at plan even if the flake is not.
  has_flake = provider::cloudless::any_set([var.flake])

  through_nixos_rebuild = var.use_nixos_rebuild || length(var.arguments) > 0

  derivation = local.has_flake ? data.cloudless_nixos_system.this[0].derivation : var.derivation
}

# This only evaluates. The deployment builds the system if the host needs it.
data "cloudless_nixos_system" "this" {
  count = local.has_flake ? 1 : 0

  flake         = var.flake
  values        = var.values
  build         = false
  nix_arguments = concat(local.arguments.nix_arguments, var.nix_arguments)
}

resource "cloudless_nixos_deployment" "this" {
  system      = local.has_flake ? data.cloudless_nixos_system.this[0].path : var.system
  host        = var.host
  instance_id = var.instance_id

  # With --build-host, nixos-rebuild builds the flake itself.
  derivation      = local.arguments.remote_build ? null : local.derivation
  derivation_from = try(data.cloudless_nixos_system.this[0], var.derivation_from)
  build_on_target = var.build_on_target

  ssh = merge(var.ssh, {
    options     = concat(var.ssh.options, local.ssh_options.options)
    config_file = var.ssh.config_file == null ? local.ssh_options.config_file : var.ssh.config_file
  })

  initial_ssh = var.initial_ssh

  nixos_rebuild = local.through_nixos_rebuild ? { flake = var.flake, arguments = var.arguments } : null

  # Left on beside nixos_rebuild, it makes the plan list the protections that do not apply.
  rollback = var.rollback && !var.use_nixos_rebuild

  action               = var.action
  specialisation       = var.specialisation == null ? local.arguments.specialisation : var.specialisation
  reboot               = var.reboot
  install_bootloader   = var.install_bootloader
  activation_timeout   = var.activation_timeout
  boot_timeout         = var.boot_timeout
  confirm_timeout      = var.confirm_timeout
  health_checks        = var.health_checks
  root_keys            = var.root_keys
  rollout              = var.rollout
  hooks                = var.hooks
  ignore_failed_units  = var.ignore_failed_units
  keep_generations     = var.keep_generations
  substitute_on_target = var.substitute_on_target

  runtime_values               = var.runtime_values
  runtime_values_restart_units = var.runtime_values_restart_units

  secrets = {
    for name, secret in var.secrets : name => merge(secret, { content_wo = lookup(var.secret_contents, name, null) })
  }

  dynamic "timeouts" {
    for_each = var.timeouts[*]

    content {
      create = timeouts.value.create
      update = timeouts.value.update
      read   = timeouts.value.read
    }
  }

  lifecycle {
    precondition {
      condition     = !local.arguments.remote_build || (var.values == null && length(var.nix_arguments) == 0)
      error_message = "With --build-host, nixos-rebuild evaluates the flake itself and sees neither values nor nix_arguments, so the host would never run the planned system. Use runtime_values and arguments instead, or build_on_target in place of --build-host."
    }

    precondition {
      condition     = !local.arguments.remote_build || var.flake != null
      error_message = "--build-host needs a flake to build, and system is already built."
    }

    precondition {
      condition     = var.specialisation == null || local.arguments.specialisation == null
      error_message = "Name the specialisation once: in specialisation or in arguments."
    }
  }
}
