variable "public_ip" {
  description = "`false` rents no public address. NixOS is then installed and deployed at the private one, through `jump_host`."
  type        = bool
  default     = true
  nullable    = false

  validation {
    condition     = var.public_ip || var.private_network
    error_message = "A server needs an interface. Leave out either public_ip = false or private_network = false."
  }

  validation {
    condition     = var.public_ip || !var.deploy || var.jump_host != null || local.ssh_has_route
    error_message = "A server without a public address is reached through another. Set jump_host = module.NAME, or ssh.jump_host. If this machine is in the private network itself, set ssh = { jump_host = \"none\" }."
  }

  validation {
    condition     = var.jump_host == null || !var.public_ip
    error_message = "jump_host leads to the private address, so it goes with public_ip = false. To reach a public address through another host, use ssh.jump_host."
  }
}

variable "jump_host" {
  description = "Another `modules/host` in the same VPC to connect through, such as `module.bastion` or `module.lb[\"a\"]`. Its host key is checked, and a new server goes to its cluster."
  type = object({
    address         = string
    private_address = string
    cluster_id      = string
    vpc_id          = string
    host_key        = string
    ssh_command     = string
    ssh = object({
      user          = string
      port          = number
      host_key      = string
      jump_host     = string
      jump_host_key = string
    })
  })
  default = null

  validation {
    condition     = var.jump_host == null || (var.ssh.jump_host == null && var.ssh.jump_host_key == null)
    error_message = "jump_host sets ssh.jump_host and ssh.jump_host_key. Leave out either it or those."
  }

  validation {
    condition     = try(var.jump_host.private_address, "") != null
    error_message = "The jump host has no private address to connect from. Leave out its private_network = false."
  }

  # ssh.jump_host_key lists the keys of all the hosts on the way, or known_hosts has them all.
  validation {
    condition = (
      var.jump_host == null ? true :
      coalesce(var.jump_host.ssh.jump_host, "none") == "none" ? true :
      (var.jump_host.ssh.jump_host_key == null) == (var.jump_host.ssh.host_key == null && var.jump_host.host_key == null)
    )
    error_message = "The jump host is behind another, and the host key of only one of the two is known. Give the jump host's module both ssh.jump_host_key and, if it neither installs nor deploys, ssh.host_key."
  }
}

variable "private_ip" {
  description = "A fixed IPv4 address in the subnet, such as `10.20.0.5`. Other servers can be told it before this one exists."
  type        = string
  default     = null

  validation {
    condition     = var.private_ip == null || can(cidrnetmask("${trimspace(var.private_ip)}/32"))
    error_message = "private_ip is one IPv4 address without a prefix length, such as \"10.20.0.5\"."
  }

  validation {
    condition     = var.private_ip == null || var.private_network
    error_message = "private_ip is for the private interface. Leave out either it or private_network = false."
  }

  validation {
    # Without an address, or a subnet that states its range, there is nothing to compare.
    condition = try(
      cidrhost("${trimspace(var.private_ip)}/${split("/", var.subnet.ipv4_cidr)[1]}", 0) == cidrhost(var.subnet.ipv4_cidr, 0),
      true,
    )
    error_message = "private_ip is outside the subnet. Choose an address in the subnet's ipv4_cidr."
  }
}

variable "ingress" {
  description = "Traffic to admit at the public address from chosen `cidrs`, which are IPv4 networks or addresses. `protocol` is `tcp` (the default), `udp`, `icmp` or `all`; `ports` is one port or a range, and all by default."
  type = list(object({
    protocol = optional(string, "tcp")
    ports    = optional(string, "all")
    cidrs    = list(string)
  }))
  default  = []
  nullable = false

  validation {
    condition     = alltrue([for rule in var.ingress : length(rule.cidrs) > 0])
    error_message = "Each rule needs a source in cidrs. Everyone is \"0.0.0.0/0\"."
  }

  validation {
    condition     = var.public_ip || length(var.ingress) + length(var.tcp_ports) + length(var.udp_ports) == 0
    error_message = "ingress, tcp_ports and udp_ports are for the public address. With public_ip = false, use private_ingress."
  }
}

variable "private_ingress" {
  description = "The only traffic to admit at the private address, written as `ingress`. Sources are `cidrs`, and `groups`: IDs of security groups, or `self` for `private_group`. Null admits the whole VPC. The deploy is always admitted."
  type = list(object({
    protocol = optional(string, "tcp")
    ports    = optional(string, "all")
    cidrs    = optional(list(string), [])
    groups   = optional(list(string), [])
  }))
  default = null

  validation {
    condition     = alltrue([for rule in coalesce(var.private_ingress, []) : length(rule.cidrs) + length(rule.groups) > 0])
    error_message = "Each rule needs a source in cidrs or groups. The whole VPC is cidrs = [\"0.0.0.0/0\"]."
  }

  validation {
    condition = var.private_group != null || alltrue([
      for group in flatten(coalesce(var.private_ingress, [])[*].groups) : lower(trimspace(group)) != "self"
    ])
    error_message = "\"self\" stands for the servers that share a private_group. Give them one: a cloudless_security_group with ingress_mode = \"external\"."
  }

  validation {
    condition     = var.private_network || (var.private_ingress == null && var.private_group == null)
    error_message = "private_ingress and private_group are for the private interface. Leave out either them or private_network = false."
  }
}

variable "private_group" {
  description = "A `cloudless_security_group` with `ingress_mode = \"external\"` for the private interface, which the servers of a tier share so that rules can name them all. It gets their `private_ingress`, which must be the same for each."
  type = object({
    id           = string
    ingress_mode = string
  })
  default = null

  validation {
    condition     = try(var.private_group.ingress_mode, "external") == "external"
    error_message = "The module sets this group's ingress rules, so the group must not. Give it ingress_mode = \"external\"."
  }
}
