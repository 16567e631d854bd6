# Where SSH finds the server, and through which hosts.

locals {
  private_ip      = var.private_ip == null ? null : trimspace(var.private_ip)
  private_address = var.private_ip != null ? local.private_ip : cloudless_vm.this.private_ip_address
  ssh_address     = var.public_ip ? cloudless_public_ip.this.address : local.private_address

  # Whatever connects takes the address from here. Naming the rules makes it wait until they admit it.
  address = [local.ssh_address, cloudless_security_group_ingress.private][0]

  # Only these settings can lead the way to the host.
  ssh_has_route = var.ssh.jump_host != null || length(var.ssh.options) > 0 || coalesce(var.ssh.config_file, "none") != "none"

  routed_ssh = var.jump_host == null ? var.ssh : merge(var.ssh, {
    jump_host     = join(",", compact(local.jump_chain))
    jump_host_key = local.jump_keys == "" ? null : local.jump_keys
  })

  # The jump host may be behind others itself.
  jump_chain = var.jump_host == null ? [] : [
    var.jump_host.ssh.jump_host == "none" ? null : var.jump_host.ssh.jump_host,
    join(":", compact(["${coalesce(var.jump_host.ssh.user, "root")}@${var.jump_host.address}", var.jump_host.ssh.port])),
  ]
  jump_keys = var.jump_host == null ? "" : join("\n", compact([
    var.jump_host.ssh.jump_host_key,
    var.jump_host.ssh.host_key != null ? var.jump_host.ssh.host_key : var.jump_host.host_key,
  ]))
}
