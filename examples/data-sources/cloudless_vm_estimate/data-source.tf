data "cloudless_cluster" "main" {
  region = "DE"
}

data "cloudless_vm_configuration" "small" {
  slug = "cpu-regular-2vcpu-4gb"
}

data "cloudless_vm_estimate" "web" {
  cluster_id       = data.cloudless_cluster.main.id
  configuration_id = data.cloudless_vm_configuration.small.id

  boot_disk {
    volume_gb = 40
  }

  data_disk {
    volume_gb = 100
  }

  network_interface {
    type = "public"
  }

  lifecycle {
    postcondition {
      condition     = tonumber(self.monthly_total) <= 50
      error_message = "This server would cost ${self.monthly_total} ${self.currency} a month."
    }
  }
}
