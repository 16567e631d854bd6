variable "name" {
  description = "Name of the VM, its address and its firewall. Renaming replaces nothing."
  type        = string
  nullable    = false

  validation {
    condition     = can(regex("^[a-z0-9]([a-z0-9-]{0,23}[a-z0-9])?$", var.name))
    error_message = "A name has 1 to 25 lower-case letters, digits and inner hyphens."
  }
}

variable "region" {
  description = "Country code, such as `DE`. The cheapest cluster there that has the size, a free address and room for the disks is chosen once. A change replaces everything, data disks included."
  type        = string
  nullable    = false

  validation {
    condition     = can(regex("^[A-Za-z]{2}$", trimspace(var.region)))
    error_message = "A region is a two-letter country code, such as DE."
  }
}

variable "size" {
  description = "Slug of the VM's size, such as `cpu-regular-2vcpu-4gb`; `cloudless_vm_offers` lists them. A change boots a new VM from the same disks."
  type        = string
  nullable    = false
}

variable "ssh_key_ids" {
  description = "IDs of the SSH keys that may log in. They count when the VM is created; `root_keys` adds and revokes keys later."
  type        = list(string)
  nullable    = false

  validation {
    condition     = length(var.ssh_key_ids) > 0
    error_message = "Give at least one SSH key ID, or nobody could log in. cloudless_ssh_key registers a key."
  }
}

variable "max_monthly_cost" {
  description = "Stops the plan if the VM, its disks and its address would cost more than this many US dollars a month."
  type        = number
  default     = null

  validation {
    condition     = coalesce(var.max_monthly_cost, 0) >= 0
    error_message = "A cost cannot be negative."
  }
}

variable "cluster_id" {
  description = "The cluster to use within the region. Servers that talk over private addresses must share one."
  type        = string
  default     = null
}

variable "private_network" {
  description = "`false` rents the public interface alone. A change adds or removes the private interface in place, which may restart the VM."
  type        = bool
  default     = true
  nullable    = false

  validation {
    condition     = var.private_network || var.subnet == null
    error_message = "A subnet is for the private interface. Leave out either subnet or private_network = false."
  }
}

variable "subnet" {
  description = "A `cloudless_subnet` for the private interface, in place of the cluster's default one. It also decides the cluster."
  type = object({
    id         = string
    vpc_id     = string
    cluster_id = string
    ipv4_cidr  = optional(string)
  })
  default = null

  validation {
    condition     = var.subnet == null || var.cluster_id == null
    error_message = "Give subnet or cluster_id, not both: the subnet decides the cluster."
  }
}

variable "boot_disk_gb" {
  description = "Size of the boot disk. It can grow in place, stays when `size` changes, and goes when the VM is replaced."
  type        = number
  default     = 25
  nullable    = false

  validation {
    condition     = var.boot_disk_gb >= 25 && floor(var.boot_disk_gb) == var.boot_disk_gb
    error_message = "A boot disk has a whole number of GB, at least 25."
  }
}

variable "cloud_init" {
  description = "User data for cloud-init. It counts when the VM is created."
  type        = string
  default     = null
  sensitive   = true
}

variable "tcp_ports" {
  description = "TCP ports or ranges to open to everyone, such as `[80, 443, \"8000-8010\"]`. SSH is always open."
  type        = set(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for ports in var.tcp_ports : can(regex("^[0-9]{1,5}(-[0-9]{1,5})?$", ports))])
    error_message = "Each item is a port, such as 443, or a range, such as \"8000-8010\"."
  }
}

variable "udp_ports" {
  description = "UDP ports or ranges to open to everyone, such as `[51820]`."
  type        = set(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for ports in var.udp_ports : can(regex("^[0-9]{1,5}(-[0-9]{1,5})?$", ports))])
    error_message = "Each item is a port, such as 51820, or a range, such as \"60000-61000\"."
  }
}

variable "ssh_cidrs" {
  description = "IPv4 networks that may reach SSH at the public address. They must include the machine that deploys."
  type        = set(string)
  default     = ["0.0.0.0/0"]
  nullable    = false

  validation {
    condition     = length(var.ssh_cidrs) > 0 && alltrue([for cidr in var.ssh_cidrs : can(cidrnetmask(cidr))])
    error_message = "Give at least one IPv4 network, such as \"203.0.113.7/32\", or nobody could log in."
  }

  validation {
    condition     = var.public_ip || var.ssh_cidrs == toset(["0.0.0.0/0"])
    error_message = "ssh_cidrs is for the public address. With public_ip = false, set it on the jump host."
  }
}
