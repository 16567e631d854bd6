data "cloudless_vm" "web" {
  name = "web"
}

output "address" {
  value = data.cloudless_vm.web.public_ip_address
}
