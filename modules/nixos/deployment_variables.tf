# The settings of cloudless_nixos_deployment, which checks them and supplies the defaults.

variable "ssh" {
  description = "How to log in, as the `ssh` argument of `cloudless_nixos_deployment`."
  type = object({
    user             = optional(string)
    port             = optional(number)
    private_key_file = optional(string)
    host_key         = optional(string)
    jump_host        = optional(string)
    jump_host_key    = optional(string)
    config_file      = optional(string)
    options          = optional(list(string), [])
  })
  default  = {}
  nullable = false
}

variable "action" {
  description = "`switch` (the default) activates the system and makes it the one to boot; `boot` does only the latter and `test` only the former."
  type        = string
  default     = null
}

variable "specialisation" {
  description = "A specialisation of the system to activate."
  type        = string
  default     = null
}

variable "reboot" {
  description = "`never` (the default), `if_needed` or `always`."
  type        = string
  default     = null
}

variable "install_bootloader" {
  description = "`true` installs the boot loader itself, as `nixos-rebuild --install-bootloader` does. A system with another boot loader than the host's needs it."
  type        = bool
  default     = null
}

variable "rollback" {
  description = "Whether the host goes back to its old system when activation, a health check or a new login fails."
  type        = bool
  default     = true
  nullable    = false
}

variable "activation_timeout" {
  description = "How long activation may take, such as `10m`."
  type        = string
  default     = null
}

variable "boot_timeout" {
  description = "How long a system that boots on trial has to be confirmed, such as `5m`."
  type        = string
  default     = null
}

variable "confirm_timeout" {
  description = "How long after activation the host waits to be confirmed before it goes back, such as `60s`."
  type        = string
  default     = null
}

variable "health_checks" {
  description = "Checks that must pass before the system is confirmed: each a `command` on the host or a `url`."
  type = list(object({
    command = optional(string)
    url     = optional(string)
    timeout = optional(string)
  }))
  default = null
}

variable "rollout" {
  description = "Changes the hosts that share a `group` at most `max_parallel` (1) at a time, the first alone, and stops at a failure. Each must pass its health checks for `soak` (`0s`)."
  type = object({
    group        = string
    max_parallel = optional(number)
    soak         = optional(string)
  })
  default = null
}

variable "hooks" {
  description = "Commands that drain the host `before` it is disturbed, and restore it `after` it is well again. They run on the host, unless `local`."
  type = object({
    before = optional(list(object({
      command = string
      local   = optional(bool)
      timeout = optional(string)
    })))
    after = optional(list(object({
      command = string
      local   = optional(bool)
      timeout = optional(string)
    })))
  })
  default = null
}

variable "ignore_failed_units" {
  description = "Units whose failure does not fail the deploy."
  type        = list(string)
  default     = null
}

variable "runtime_values" {
  description = "An object for `/var/lib/cloudless/values.json` on the host. Changing it rebuilds nothing."
  type        = any
  default     = null
}

variable "runtime_values_restart_units" {
  description = "Units to restart when `runtime_values` changes."
  type        = list(string)
  default     = null
}

variable "root_keys" {
  description = "Public keys that replace all those in `/root/.ssh/authorized_keys`, on trial. Null leaves that file as it is."
  type        = list(string)
  default     = null
}

variable "secrets" {
  description = "Secret files by name. Each has a `source_file`, or a `content_wo_version` and an entry in `secret_contents`."
  type = map(object({
    source_file        = optional(string)
    content_wo_version = optional(string)
    path               = optional(string)
    owner              = optional(string)
    group              = optional(string)
    mode               = optional(string)
    restart_units      = optional(list(string))
    reactivate         = optional(bool)
  }))
  default  = {}
  nullable = false
}

variable "keep_generations" {
  description = "How many generations of the system to keep on the host. Null keeps all."
  type        = number
  default     = null
}

variable "substitute_on_target" {
  description = "Let the host fetch from its binary caches first, and push only the rest."
  type        = bool
  default     = null
}

variable "timeouts" {
  description = "Time limits of the deployment, such as `{ update = \"1h\" }`."
  type = object({
    create = optional(string)
    update = optional(string)
    read   = optional(string)
  })
  default = null
}
