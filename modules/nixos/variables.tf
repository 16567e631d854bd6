variable "host" {
  description = "The host to deploy to: `[user@]name`, an address or an ssh_config alias."
  type        = string
  nullable    = false
}

variable "instance_id" {
  description = "ID of the machine behind `host`. A change from one ID to another means a new machine: its host key is learnt and the system deployed again."
  type        = string
  default     = null
}

variable "flake" {
  description = "The NixOS configuration as `nixos-rebuild` spells it, such as `.#web`. It is built at plan if the host needs it. Give this or `system`."
  type        = string
  default     = null

  validation {
    condition     = (var.flake == null) != (var.system == null)
    error_message = "Give exactly one of flake and system."
  }
}

variable "system" {
  description = "A prebuilt system: a store path, or a link to one. Give this or `flake`."
  type        = string
  default     = null
}

variable "derivation" {
  description = "The derivation that makes `system`, which then need not be built yet. A `flake` brings its own."
  type        = string
  default     = null

  validation {
    condition     = var.derivation == null || var.system != null
    error_message = "derivation goes with system; a flake brings its own."
  }
}

variable "derivation_from" {
  description = "The `cloudless_nixos_system` that gave `derivation`, as a whole, so that another machine can apply a saved plan."
  type        = any
  default     = null
}

variable "build_on_target" {
  description = "Evaluate the flake here and build the system on the host, as from a Mac with no Linux builder. The plan then cannot tell whether the system builds, or what it changes. Turning it on or off changes no host."
  type        = bool
  default     = false
  nullable    = false

  validation {
    condition     = !var.build_on_target || var.flake != null || var.derivation != null
    error_message = "build_on_target needs a flake to build, and system is already built. Give a flake, or leave build_on_target out."
  }

  validation {
    condition     = !var.build_on_target || (!var.use_nixos_rebuild && length(var.arguments) == 0)
    error_message = "build_on_target does not go with arguments or use_nixos_rebuild, which deploy through nixos-rebuild. Leave those out, and pass Nix's own flags in nix_arguments."
  }
}

variable "values" {
  description = "Any value for the configuration's module argument `terraform`. It is world-readable in the Nix store."
  type        = any
  default     = null

  validation {
    condition     = var.values == null || var.flake != null
    error_message = "A prebuilt system cannot take values. Give a flake, or use runtime_values."
  }
}

variable "nix_arguments" {
  description = "Arguments for `nix eval` and `nix build`, such as `--override-input`. Unlike `arguments`, they leave rollback on."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "arguments" {
  description = "Arguments for `nixos-rebuild`, such as `[\"--build-host\", \"root@builder\"]`. Giving any deploys through `nixos-rebuild`, which does not roll back."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "use_nixos_rebuild" {
  description = "Deploy through `nixos-rebuild`, and accept that it does not roll back. Drift detection and the pinned host key still apply."
  type        = bool
  default     = false
  nullable    = false
}

variable "ssh_options" {
  description = "Flags for `ssh` as in `NIX_SSHOPTS`, such as `-p 2222 -i ~/.ssh/deploy`. They apply to a build host too."
  type        = string
  default     = ""
  nullable    = false
}

variable "initial_ssh" {
  description = "How to log in to a host that does not take `ssh` until it is deployed, such as a new VM on the default port."
  type = object({
    user             = optional(string)
    port             = optional(number)
    private_key_file = optional(string)
    host_key         = optional(string)
    jump_host        = optional(string)
    jump_host_key    = optional(string)
    config_file      = optional(string)
    options          = optional(list(string))
  })
  default = null
}

variable "secret_contents" {
  description = "Contents of the `secrets` that have no `source_file`, by name. They reach neither the plan nor the state."
  type        = map(string)
  default     = {}
  nullable    = false
  ephemeral   = true

  validation {
    condition     = length(setsubtract(keys(var.secret_contents), keys(var.secrets))) == 0
    error_message = "Each name in secret_contents needs an entry in secrets, such as { content_wo_version = \"1\" }."
  }
}
