output "os_image" {
  description = "The URL or the catalog ID, for the `os_image` of a boot disk."
  value       = var.url != null ? var.url : try(local.from_catalog.id, null)

  precondition {
    condition     = var.url != null || local.from_catalog != null
    error_message = "The catalog has neither a NixOS image nor ${coalesce(var.stock_slug, "Ubuntu")}. It has: ${join(", ", local.catalog[*].slug)}."
  }
}

output "boot_mode" {
  description = "For the `boot_mode` of a boot disk: the firmware of the image at `url`. Null for a catalog image, which brings its own."
  value       = var.url != null ? upper(var.boot_mode) : null
}

output "user" {
  description = "The user that the image lets log in."
  value       = var.url != null ? "root" : try(local.from_catalog.username, null)
}

output "needs_install" {
  description = "Whether the image is not NixOS, and needs `cloudless_nixos_install`."
  value       = var.url == null && length(local.nixos) == 0
}
