data "cloudless_cluster" "de" {
  region = "DE"
}

resource "cloudless_public_ip" "web" {
  cluster_id = data.cloudless_cluster.de.id
  name       = "web"
}
