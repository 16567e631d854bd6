# Or: address = "203.0.113.7"
data "cloudless_public_ip" "mail" {
  name = "mail"
}

output "address" {
  value = data.cloudless_public_ip.mail.address
}
