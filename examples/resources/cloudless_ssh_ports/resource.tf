variable "vpc_id" {
  type = string
}

resource "cloudless_ssh_ports" "web" {
  host = "203.0.113.7"
  port = 2222
}

resource "cloudless_security_group" "web" {
  name         = "web"
  vpc_id       = var.vpc_id
  ingress_mode = "allow_listed"

  dynamic "ingress" {
    for_each = cloudless_ssh_ports.web.open

    content {
      protocol = "tcp"
      ports    = ingress.value
      cidr     = "0.0.0.0/0"
    }
  }
}
