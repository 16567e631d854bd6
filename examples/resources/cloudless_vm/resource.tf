data "cloudless_cluster" "de" {
  region = "DE"
}

data "cloudless_vm_configuration" "small" {
  slug = "cpu-regular-2vcpu-4gb"
}

data "cloudless_ssh_key" "laptop" {
  name = "laptop"
}

resource "cloudless_vm" "web" {
  cluster_id       = data.cloudless_cluster.de.id
  configuration_id = data.cloudless_vm_configuration.small.id
  name             = "web"
  ssh_key_ids      = [data.cloudless_ssh_key.laptop.id]

  boot_disk {
    volume_gb = 25
    os_image  = "ubuntu-24-04-x64"
  }

  network_interface {
    type = "public"
  }
}

output "address" {
  value = cloudless_vm.web.public_ip_address
}
