data "cloudless_security_group" "web" {
  name = "web"
}

output "open_ports" {
  value = [for rule in data.cloudless_security_group.web.ingress : rule.ports if rule.cidr == "0.0.0.0/0"]
}
