data "cloudless_security_groups" "in_use" {
  attached = true
}

output "open_to_all" {
  value = [
    for group in data.cloudless_security_groups.in_use.security_groups : group.name
    if group.ingress_mode == "allow_all"
  ]
}
