variable "flake" {
  description = "The NixOS configuration as `nixos-rebuild` spells it, such as `.#web`. It imports `nixosModules.fluence`. It is built at plan if the server needs it. Give this or `system`."
  type        = string
  default     = null

  validation {
    condition     = var.flake == null || var.system == null
    error_message = "Give flake or system, not both."
  }

  validation {
    condition     = !var.deploy || var.flake != null || var.system != null
    error_message = "Give a flake or a system to deploy."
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
  description = "Arguments for `nix eval` and `nix build`, such as `--override-input` or `--builders`."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "build_on_target" {
  description = "Evaluate the flake here and build the system on the server, for the install too, as from a Mac with no Linux builder. The plan then cannot tell whether the system builds, or what it changes. Turning it on or off changes no server."
  type        = bool
  default     = false
  nullable    = false

  validation {
    condition     = !var.build_on_target || var.system == null
    error_message = "build_on_target needs a flake to build, and system is already built. Give a flake, or leave build_on_target out."
  }
}

variable "system" {
  description = "A prebuilt system: a store path, or a link to one. Give this or `flake`."
  type        = string
  default     = null
}

variable "disk_script" {
  description = "The prebuilt `system.build.diskoScript` that goes with `system`. Needed to install over a stock image."
  type        = string
  default     = null

  validation {
    condition     = var.disk_script == null || var.system != null
    error_message = "disk_script goes with system; a flake brings its own."
  }
}

variable "deploy" {
  description = "`false` stops once NixOS is on the VM and leaves deploying to `modules/nixos`, for hosts that need each other's addresses."
  type        = bool
  default     = true
  nullable    = false
}

variable "image_url" {
  description = "HTTPS URL of a NixOS image to boot, which spares the install. It counts when the VM is created."
  type        = string
  default     = null
}

variable "image_boot_mode" {
  description = "Firmware that the image at `image_url` boots with: `BIOS` or `EFI`."
  type        = string
  default     = "BIOS"
  nullable    = false
}

variable "stock_slug" {
  description = "Slug of the catalog image to install over, such as `ubuntu-22-04-x64`. By default `modules/image` chooses. It counts when the VM is created."
  type        = string
  default     = null
}

variable "authorized_keys" {
  description = "Public keys for root after the install. By default, those of `ssh_key_ids`."
  type        = list(string)
  default     = null
}

variable "kexec" {
  description = "Another installer tarball for the install, as a path or a URL."
  type        = string
  default     = null
}

variable "kexec_sha256" {
  description = "The SHA-256 that the installer tarball must have, in hex or as `sha256-BASE64`. With any other, nothing is erased."
  type        = string
  default     = null
}

variable "disk_secrets" {
  description = "Files for the disk script, such as disko's encryption keys, by name. Each has a `source_file` or an entry in `secret_contents`, and is in the installer's memory at `path` or `/tmp/NAME`."
  type = map(object({
    source_file = optional(string)
    path        = optional(string)
  }))
  default  = {}
  nullable = false
}

variable "secret_contents" {
  description = "Contents of the `secrets` and `disk_secrets` that have no `source_file`, by name. They reach neither the plan nor the state."
  type        = map(string)
  default     = {}
  nullable    = false
  ephemeral   = true

  validation {
    condition     = length(setsubtract(keys(var.secret_contents), concat(keys(var.secrets), keys(var.disk_secrets)))) == 0
    error_message = "Each name in secret_contents needs an entry in secrets, such as { content_wo_version = \"1\" }, or in disk_secrets."
  }
}
