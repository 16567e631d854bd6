data "cloudless_public_ips" "in_use" {
  attached = true
}

output "allowed_cidrs" {
  value = [for ip in data.cloudless_public_ips.in_use.public_ips : "${ip.address}/32"]
}
