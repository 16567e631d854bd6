module "nixos" {
  source = "./modules/nixos"
  count  = var.deploy ? 1 : 0

  system      = local.system
  host        = local.address
  instance_id = local.instance_with_disks
  ssh         = local.ssh
  initial_ssh = local.initial_ssh

  derivation      = local.derivation
  derivation_from = local.evaluated
  build_on_target = var.build_on_target

  action                       = var.action
  specialisation               = var.specialisation
  reboot                       = var.reboot
  install_bootloader           = var.install_bootloader
  rollback                     = var.rollback
  activation_timeout           = var.activation_timeout
  boot_timeout                 = var.boot_timeout
  confirm_timeout              = var.confirm_timeout
  health_checks                = var.health_checks
  root_keys                    = var.root_keys
  rollout                      = var.rollout
  hooks                        = var.hooks
  ignore_failed_units          = var.ignore_failed_units
  runtime_values               = var.runtime_values
  runtime_values_restart_units = var.runtime_values_restart_units
  secrets                      = var.secrets
  secret_contents              = { for name, content in var.secret_contents : name => content if contains(keys(var.secrets), name) }
  keep_generations             = var.keep_generations
  substitute_on_target         = var.substitute_on_target
  timeouts                     = var.timeouts
}
