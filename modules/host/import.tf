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

# The VM ignores its configuration_id, so nothing else in the plan would show this.
check "size" {
  assert {
    condition     = local.imported ? cloudless_vm.this.configuration_id == terraform_data.size.input : true
    error_message = "The imported VM has the size ${coalesce(one([for offer in local.cluster_offers : offer.slug if offer.configuration_id == cloudless_vm.this.configuration_id]), "with the ID ${coalesce(cloudless_vm.this.configuration_id, "unknown")}")}, not ${local.size}. A change of size replaces the VM, so correct it before the import is applied."
  }
}
