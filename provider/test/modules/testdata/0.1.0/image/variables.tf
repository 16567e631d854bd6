variable "url" {
  description = "HTTPS URL of a NixOS image of your own, such as an upload of `packages.image`. It wins over the catalog."
  type        = string
  default     = null

  validation {
    condition     = var.url == null || can(regex("^https://[^/@\\s]+/[^?#\\s]*\\.(qcow2|(img|raw)(\\.xz|\\.gz)?)(\\?[^#\\s]*)?$", var.url))
    error_message = "The image URL must start with https://, hold no credentials, and have a path that ends in .qcow2, .img or .raw; the last two may add .xz or .gz."
  }
}

variable "boot_mode" {
  description = "Firmware that the image at `url` boots with: `BIOS` or `EFI`. `packages.image` boots with both."
  type        = string
  default     = "BIOS"
  nullable    = false

  validation {
    condition     = contains(["BIOS", "EFI"], upper(var.boot_mode))
    error_message = "The boot mode is BIOS or EFI."
  }
}

variable "stock_slug" {
  description = "Slug of the catalog image to install over when the catalog has no NixOS. By default `ubuntu-24-04-x64`, else the latest Ubuntu, else the catalog's default."
  type        = string
  default     = null
}
