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

variable "greeting" {
  description = "The text of the page."
  type        = string
  default     = "Hello from NixOS on Fluence"
}

resource "cloudless_ssh_key" "operator" {
  name       = "operator"
  public_key = file(pathexpand("${var.private_key_file}.pub"))
}

module "web" {
  source = "../../modules/host"

  name             = "web"
  region           = "DE"
  size             = "cpu-regular-2vcpu-4gb"
  image_url        = var.image_url
  private_network  = false
  tcp_ports        = [80]
  max_monthly_cost = 50

  ssh_key_ids = [cloudless_ssh_key.operator.id]
  ssh         = { private_key_file = var.private_key_file }

  flake         = ".#web"
  values        = { greeting = var.greeting }
  health_checks = [{ command = "systemctl is-active nginx" }]
}

output "url" {
  description = "The page."
  value       = "http://${module.web.address}/"
}

output "ssh_command" {
  description = "Logs in to the server."
  value       = module.web.ssh_command
}

output "monthly_cost" {
  description = "What the server costs in US dollars a month."
  value       = module.web.monthly_cost
}
