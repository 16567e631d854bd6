data "cloudless_cluster" "de" {
  region = "DE"
}

data "cloudless_vpcs" "de" {
  cluster_ids = [data.cloudless_cluster.de.id]
}

output "names" {
  value = data.cloudless_vpcs.de.vpcs[*].name
}
