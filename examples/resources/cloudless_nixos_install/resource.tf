variable "vm" {
  description = "A VM that booted a stock Ubuntu image."
  type        = object({ id = string, public_ip_address = string })
}

data "cloudless_nixos_system" "web" {
  flake     = ".#web"
  installer = true
}

resource "cloudless_nixos_install" "web" {
  system      = data.cloudless_nixos_system.web.path
  disk_script = data.cloudless_nixos_system.web.disk_script
  host        = var.vm.public_ip_address
  instance_id = var.vm.id
  ssh         = { user = "ubuntu" }
}

# Later changes of the system go through the deployment.
resource "cloudless_nixos_deployment" "web" {
  system      = data.cloudless_nixos_system.web.path
  host        = var.vm.public_ip_address
  instance_id = var.vm.id
  ssh         = { host_key = cloudless_nixos_install.web.host_key }
}
