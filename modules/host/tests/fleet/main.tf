variable "ssh_key_ids" {
  description = "As for the module."
  type        = list(string)
}

module "host" {
  source   = "../.."
  for_each = { a = "DE", b = "us" }

  name        = each.key
  region      = each.value
  size        = "cpu-regular-2vcpu-4gb"
  ssh_key_ids = var.ssh_key_ids
  image_url   = "https://example.org/nixos.qcow2"
  deploy      = false
}

output "hosts" {
  description = "Every output of each host."
  value       = module.host
}
