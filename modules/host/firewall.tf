# Each interface has a security group. Both change before the deploy does, and both admit it.

locals {
  ssh_port = coalesce(var.ssh.port, 22)

  # The rules of both inputs with one source each, in the spelling of cloudless_security_group.
  rules = {
    for side, rules in { public = var.ingress, private = coalesce(var.private_ingress, []) } : side => flatten([
      for rule in rules : [
        for source in concat(
          [for cidr in rule.cidrs : { cidr = trimspace(cidr), group = null }],
          [for group in lookup(rule, "groups", []) : { cidr = null, group = lower(trimspace(group)) }],
          ) : {
          protocol = lower(trimspace(rule.protocol))
          ports    = lower(trimspace(rule.ports))
          cidr     = can(cidrnetmask("${source.cidr}/32")) ? "${source.cidr}/32" : source.cidr
          group    = source.group
        }
      ]
    ])
  }
}

# The public interface

# A deploy that moves SSH starts on the old port.
resource "cloudless_ssh_ports" "this" {
  host = var.public_ip ? cloudless_public_ip.this.address : "none"
  port = var.public_ip ? local.ssh_port : 22
  # A change of a setting that does not lead the way leaves this resource alone.
  ssh = var.public_ip && local.ssh_has_route ? var.ssh : null
}

locals {
  # A new VM and the installer listen on 22, whatever the system says.
  ssh_ports = setunion([22], cloudless_ssh_ports.this.open)

  ingress = distinct(concat(
    [for rule in setproduct(local.ssh_ports, var.ssh_cidrs) : { protocol = "tcp", ports = tostring(rule[0]), cidr = rule[1] }],
    [for ports in var.tcp_ports : { protocol = "tcp", ports = ports, cidr = "0.0.0.0/0" }],
    [for ports in var.udp_ports : { protocol = "udp", ports = ports, cidr = "0.0.0.0/0" }],
    [for rule in local.rules.public : { protocol = rule.protocol, ports = rule.ports, cidr = rule.cidr }],
  ))
}

# A server without a public address has this group too, unused and free. See cloudless_public_ip.this.
resource "cloudless_security_group" "this" {
  name       = var.name
  cluster_id = var.subnet == null ? local.cluster_id : null
  vpc_id     = var.subnet == null ? null : var.subnet.vpc_id

  ingress_mode = var.public_ip ? "allow_listed" : "deny_all"

  dynamic "ingress" {
    for_each = var.public_ip ? local.ingress : []

    content {
      protocol = ingress.value.protocol
      ports    = ingress.value.ports
      cidr     = ingress.value.cidr
    }
  }
}

# The private interface

locals {
  shares_group     = var.private_group != null
  filters_private  = var.private_ingress != null
  private_group_id = local.shares_group ? var.private_group.id : one(cloudless_security_group.private[*].id)

  # The members of a shared group must agree on its rules whatever their routes, so it admits SSH from the whole VPC.
  # So does a server whose jump host is only a name, since nothing tells that host's private address.
  private_ssh_cidrs = (
    local.shares_group ? ["0.0.0.0/0"] :
    var.public_ip ? [] :
    var.jump_host != null ? ["${var.jump_host.private_address}/32"] :
    ["0.0.0.0/0"]
  )
  private_ssh_ports = setunion([22, local.ssh_port], cloudless_ssh_ports.this.open)

  # These need no VM.
  first_private_ingress = !local.filters_private ? [] : concat(
    [
      for rule in setproduct(local.private_ssh_ports, local.private_ssh_cidrs) :
      { protocol = "tcp", ports = tostring(rule[0]), cidr = rule[1], group = null }
    ],
    local.rules.private,
  )
  private_ingress_mode = !local.filters_private ? "allow_all" : length(local.first_private_ingress) > 0 ? "allow_listed" : "deny_all"

  # While SSH moves at the private address, its former ports stay open too.
  former_private_ssh_ports = setsubtract(flatten([for ports in cloudless_ssh_ports.private : tolist(ports.open)]), local.private_ssh_ports)
  private_ingress = !local.filters_private ? [] : concat(local.first_private_ingress, [
    for rule in setproduct(local.former_private_ssh_ports, local.private_ssh_cidrs) :
    { protocol = "tcp", ports = tostring(rule[0]), cidr = rule[1], group = null }
  ])
}

# It needs the VM's address, and the VM needs cloudless_ssh_ports.this, so the two cannot be one.
resource "cloudless_ssh_ports" "private" {
  count = var.public_ip ? 0 : 1

  host = local.private_address
  port = local.ssh_port
  ssh  = local.routed_ssh
}

resource "cloudless_security_group" "private" {
  count = local.filters_private && !local.shares_group ? 1 : 0

  name         = "${trimsuffix(substr(var.name, 0, 17), "-")}-private"
  cluster_id   = var.subnet == null ? local.cluster_id : null
  vpc_id       = var.subnet == null ? null : var.subnet.vpc_id
  ingress_mode = "external"
}

# A new group admits nothing, and its lasting rules wait for the VM. So that a running server is not cut off when it
# joins the group, this sets the rules once before that.
resource "cloudless_security_group_ingress" "first" {
  count = local.filters_private || local.shares_group ? 1 : 0

  security_group_id = local.private_group_id
  ingress_mode      = local.private_ingress_mode

  dynamic "ingress" {
    for_each = local.first_private_ingress

    content {
      protocol          = ingress.value.protocol
      ports             = ingress.value.ports
      cidr              = ingress.value.cidr
      security_group_id = ingress.value.group == "self" ? local.private_group_id : ingress.value.group
    }
  }

  lifecycle {
    ignore_changes = [ingress_mode, ingress]
  }
}

resource "cloudless_security_group_ingress" "private" {
  count = local.filters_private || local.shares_group ? 1 : 0

  security_group_id = local.private_group_id
  ingress_mode      = local.private_ingress_mode

  dynamic "ingress" {
    for_each = local.private_ingress

    content {
      protocol          = ingress.value.protocol
      ports             = ingress.value.ports
      cidr              = ingress.value.cidr
      security_group_id = ingress.value.group == "self" ? local.private_group_id : ingress.value.group
    }
  }
}
