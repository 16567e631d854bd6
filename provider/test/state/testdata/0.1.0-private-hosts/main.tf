terraform {
  required_providers {
    cloudless = { source = "cloudless/cloudless" }
  }
}

data "cloudless_cluster" "main" {
  region = "DE"
}

resource "cloudless_public_ip" "disabled" {
  enabled    = false
  cluster_id = data.cloudless_cluster.main.id
  name       = "disabled"
}

resource "cloudless_security_group" "peers" {
  cluster_id   = data.cloudless_cluster.main.id
  name         = "peers"
  ingress_mode = "external"
}

resource "cloudless_security_group_ingress" "peers" {
  security_group_id = cloudless_security_group.peers.id
  ingress_mode      = "allow_listed"

  ingress {
    protocol          = "all"
    security_group_id = cloudless_security_group.peers.id
  }
}
