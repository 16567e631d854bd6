variable "vm" {
  description = "A VM that booted a stock Ubuntu image."
  type        = object({ id = string, public_ip_address = string })
}

data "cloudless_nixos_system" "web" {
  flake     = ".#web"
  installer = true
  build     = false
}

resource "cloudless_nixos_install" "web" {
  system      = data.cloudless_nixos_system.web.path
  disk_script = data.cloudless_nixos_system.web.disk_script
  host        = var.vm.public_ip_address
  instance_id = var.vm.id
  ssh         = { user = "ubuntu" }

  # Only the plan that creates the install builds these.
  derivation             = data.cloudless_nixos_system.web.derivation
  disk_script_derivation = data.cloudless_nixos_system.web.disk_script_derivation
}

# Later changes of the system go through the deployment.
resource "cloudless_nixos_deployment" "web" {
  system      = data.cloudless_nixos_system.web.path
  derivation  = data.cloudless_nixos_system.web.derivation
  host        = var.vm.public_ip_address
  instance_id = var.vm.id
  ssh         = { host_key = cloudless_nixos_install.web.host_key }
}
