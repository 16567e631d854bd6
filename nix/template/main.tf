terraform {
  required_version = ">= 1.11"

  required_providers {
    # flake.lock chooses the version.
    # tflint-ignore: terraform_required_providers
    cloudless = { source = "cloudless/cloudless" }
  }
}

variable "ssh_key_file" {
  description = "Your private SSH key. Its public half is the file beside it that ends in .pub."
  type        = string
  default     = "~/.ssh/id_ed25519"

  validation {
    condition     = fileexists(pathexpand("${var.ssh_key_file}.pub"))
    error_message = "There is no ${var.ssh_key_file}.pub. Make a key with `ssh-keygen -t ed25519`, or set ssh_key_file to your private key's path."
  }
}

resource "cloudless_ssh_key" "operator" {
  name       = "operator"
  public_key = trimspace(file(pathexpand("${var.ssh_key_file}.pub")))
}

module "web" {
  # The flake's CLI keeps this folder at the revision in flake.lock.
  source = "./.cloudless/modules/host"

  name             = "web"
  region           = "DE"
  size             = "cpu-regular-2vcpu-4gb"
  tcp_ports        = [80]
  max_monthly_cost = 50

  # A lone server needs only its public interface. Remove this line for servers that talk to each other.
  private_network = false

  flake  = ".#web"
  values = { greeting = "Hello from NixOS on Fluence" }

  ssh_key_ids = [cloudless_ssh_key.operator.id]
  ssh         = { private_key_file = var.ssh_key_file }

  health_checks = [{ command = "systemctl is-active nginx" }]
}

output "url" {
  description = "The web server's page."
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
