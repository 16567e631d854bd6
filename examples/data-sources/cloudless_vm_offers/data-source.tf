data "cloudless_vm_offers" "roomy" {
  region     = "DE"
  min_vcpu   = 4
  min_ram_gb = 8
  disk_gb    = 200
}

output "cheapest" {
  value = data.cloudless_vm_offers.roomy.offers[0]
}
