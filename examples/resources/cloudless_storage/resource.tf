data "cloudless_cluster" "de" {
  region = "DE"
}

resource "cloudless_storage" "data" {
  cluster_id = data.cloudless_cluster.de.id
  name       = "data"
  volume_gb  = 100
  replicated = true
}

resource "cloudless_storage" "boot" {
  cluster_id = data.cloudless_cluster.de.id
  name       = "boot"
  volume_gb  = 25
  os_image   = "https://example.org/nixos.qcow2"
  boot_mode  = "EFI"
}
