data "cloudless_vms" "web" {
  name_regex = "^web"
  statuses   = ["launched"]
}

output "private_addresses" {
  value = data.cloudless_vms.web.vms[*].private_ip_address
}
