# A VM that was imported, and not rented by this module, may hold something of value and may differ from the inputs.

variable "allow_erase" {
  description = "Consent to erase the boot disk of an imported VM that does not run NixOS. A VM that the module rents needs none."
  type        = bool
  default     = false
  nullable    = false
}

variable "adopt_boot_disk" {
  description = "Makes the boot disk of an imported VM the module's own, so that it is deleted with the VM and not left billing."
  type        = bool
  default     = false
  nullable    = false
}

locals {
  imported = cloudless_vm.this.imported == true
}
