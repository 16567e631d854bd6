data "cloudless_cluster" "de" {
  region = "DE"
}

resource "cloudless_security_group" "web" {
  cluster_id   = data.cloudless_cluster.de.id
  name         = "web"
  ingress_mode = "allow_listed"

  dynamic "ingress" {
    for_each = ["22", "80", "443"]
    content {
      protocol = "tcp"
      ports    = ingress.value
      cidr     = "0.0.0.0/0"
    }
  }
}
