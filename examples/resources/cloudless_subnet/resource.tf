data "cloudless_cluster" "de" {
  region = "DE"
}

resource "cloudless_vpc" "main" {
  cluster_id = data.cloudless_cluster.de.id
  name       = "main"
}

resource "cloudless_subnet" "backend" {
  vpc_id    = cloudless_vpc.main.id
  name      = "backend"
  ipv4_cidr = "10.10.0.0/24"
}
