data "cloudless_cluster" "de" {
  region = "DE"
}

resource "cloudless_vpc" "main" {
  cluster_id = data.cloudless_cluster.de.id
  name       = "main"
}
