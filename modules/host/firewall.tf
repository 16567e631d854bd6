# The firewall changes before the deploy does, and the deploy starts on the old port.
resource "cloudless_ssh_ports" "this" {
  host = cloudless_public_ip.this.address
  port = coalesce(var.ssh.port, 22)
  ssh  = local.ssh_has_route ? var.ssh : null
}

locals {
  # Only these settings can lead the way to the host. A change of any other then leaves cloudless_ssh_ports alone.
  ssh_has_route = var.ssh.jump_host != null || length(var.ssh.options) > 0 || coalesce(var.ssh.config_file, "none") != "none"

  # A new VM and the installer listen on 22, whatever the system says.
  ssh_ports = setunion([22], cloudless_ssh_ports.this.open)

  ingress = distinct(concat(
    [for rule in setproduct(local.ssh_ports, var.ssh_cidrs) : { protocol = "tcp", ports = tostring(rule[0]), cidr = rule[1] }],
    [for ports in var.tcp_ports : { protocol = "tcp", ports = ports, cidr = "0.0.0.0/0" }],
    [for ports in var.udp_ports : { protocol = "udp", ports = ports, cidr = "0.0.0.0/0" }],
  ))
}

resource "cloudless_security_group" "this" {
  name       = var.name
  cluster_id = var.subnet == null ? local.cluster_id : null
  vpc_id     = var.subnet == null ? null : var.subnet.vpc_id

  ingress_mode = "allow_listed"

  dynamic "ingress" {
    for_each = local.ingress

    content {
      protocol = ingress.value.protocol
      ports    = ingress.value.ports
      cidr     = ingress.value.cidr
    }
  }
}
