data "cloudless_vm_configuration" "small" {
  slug = "cpu-regular-2vcpu-4gb"
}
