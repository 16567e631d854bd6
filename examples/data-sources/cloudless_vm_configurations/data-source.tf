data "cloudless_vm_configurations" "all" {}

output "dedicated_sizes" {
  value = [for size in data.cloudless_vm_configurations.all.configurations : size.slug if size.dedicated]
}
