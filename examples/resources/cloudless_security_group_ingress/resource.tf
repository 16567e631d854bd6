variable "vpc_id" {
  type        = string
  description = "The VPC of the group's members."
}

resource "cloudless_security_group" "peers" {
  vpc_id       = var.vpc_id
  name         = "peers"
  ingress_mode = "external"
}

# The members reach each other, and nobody else reaches them.
resource "cloudless_security_group_ingress" "peers" {
  security_group_id = cloudless_security_group.peers.id
  ingress_mode      = "allow_listed"

  ingress {
    protocol          = "all"
    security_group_id = cloudless_security_group.peers.id
  }
}
