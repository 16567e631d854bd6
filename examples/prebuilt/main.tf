terraform {
  required_providers {
    cloudless = { source = "cloudless/cloudless" }
  }
}

variable "private_key_file" {
  description = "Your SSH key. Its public half lies beside it, ending in .pub."
  type        = string
  default     = "~/.ssh/id_ed25519"
}

variable "image_url" {
  description = "A NixOS image to boot. Without one, NixOS is installed over a stock image."
  type        = string
  default     = null
}

variable "system" {
  description = "The system that CI built: a store path that is here or in a binary cache, or a link to one."
  type        = string
}

variable "disk_script" {
  description = "The disk script that CI built with it. Not needed with image_url."
  type        = string
  default     = null
}

resource "cloudless_ssh_key" "operator" {
  name       = "operator"
  public_key = file(pathexpand("${var.private_key_file}.pub"))
}

module "web" {
  source = "../../modules/host"

  name      = "web"
  region    = "DE"
  size      = "cpu-regular-2vcpu-4gb"
  image_url = var.image_url
  tcp_ports = [80]

  ssh_key_ids = [cloudless_ssh_key.operator.id]
  ssh         = { private_key_file = var.private_key_file }

  system      = var.system
  disk_script = var.disk_script

  # The server takes what its own binary caches have, and is sent the rest.
  substitute_on_target = true
  keep_generations     = 10
}

output "address" {
  description = "The server's public address."
  value       = module.web.address
}

output "running_system" {
  description = "The system that the server runs."
  value       = module.web.running_system
}
