output "address" {
  description = "The address that SSH connects to: the public one, which stays when the VM is replaced, or the private one with `public_ip = false`."
  value       = local.address
}

output "private_address" {
  description = "The address in the private subnet. Without `private_ip`, a replaced VM may get another. Null without `private_network`."
  value       = local.private_address
}

output "private_group_id" {
  description = "ID of the private interface's security group, for `groups` in another server's `private_ingress`. Null without `private_ingress` or `private_group`."
  value       = local.private_group_id
}

output "ssh_command" {
  description = "A command that logs in to the server."
  value       = join(" ", [for word in local.ssh_words : can(regex("^[\\w@%+=:,./~-]+$", word)) ? word : "'${replace(word, "'", "'\\''")}'"])
}

output "monthly_cost" {
  description = "What the VM, its disks and its address cost in US dollars for a month of 730 hours. Null once Fluence no longer prices the size."
  value       = local.monthly_cost
}

output "id" {
  description = "The VM's ID. It changes with `size`."
  value       = cloudless_vm.this.id
}

output "instance_id" {
  description = "For the `instance_id` of `modules/nixos`, whose pinned host key then outlives a change of `size`."
  value       = local.instance_with_disks
}

output "ssh" {
  description = "The SSH settings with the jump host and the host key that the install learnt, for the `ssh` of `modules/nixos`."
  value       = local.ssh
}

output "host_key" {
  description = "The server's SSH host key. Null if the module has neither installed nor deployed."
  value       = var.deploy ? module.nixos[0].host_key : local.ssh.host_key
}

output "running_system" {
  description = "Store path of the system that the server runs. Null without `deploy`."
  value       = one(module.nixos[*].running_system)
}

output "reboot_required" {
  description = "Whether the server runs another kernel than it would boot. Null without `deploy`."
  value       = one(module.nixos[*].reboot_required)
}

output "previous_system" {
  description = "Store path of the system that the server ran before `running_system`. Null without `deploy`."
  value       = one(module.nixos[*].previous_system)
}

output "reachable" {
  description = "Whether the last refresh or apply could log in to the server. Null without `deploy`."
  value       = one(module.nixos[*].reachable)
}

output "failed_units" {
  description = "The units that have failed on the server. Null without `deploy`."
  value       = one(module.nixos[*].failed_units)
}

output "changes" {
  description = "What the planned or latest update does to the server: `start`, `stop`, `restart`, `reload`, `keep_running`, `reboot`, `reboot_reasons`, `inhibitors` and `summary`. Null without `deploy`."
  value       = one(module.nixos[*].changes)
}

output "cluster_id" {
  description = "The cluster that the server is in."
  value       = local.cluster_id
}

output "vpc_id" {
  description = "The VPC that the server is in."
  value       = cloudless_security_group.this.vpc_id
}

locals {
  ssh_flags = { "-p" = var.ssh.port, "-i" = var.ssh.private_key_file, "-J" = var.ssh.jump_host, "-F" = var.ssh.config_file }

  # -J would not pass the key file on to the jump host, so that host's own command makes the connection.
  proxy_options = var.jump_host == null ? [] : ["ProxyCommand=${replace(var.jump_host.ssh_command, "%", "%%")} -W %h:%p"]

  ssh_words = flatten([
    "ssh",
    [for flag, value in local.ssh_flags : [flag, tostring(value)] if value != null && value != ""],
    [for option in concat(local.proxy_options, var.ssh.options) : ["-o", option]],
    "${coalesce(var.ssh.user, "root")}@${local.ssh_address}",
  ])
}
