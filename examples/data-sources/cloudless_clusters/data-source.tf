data "cloudless_clusters" "europe" {
  regions = ["DE", "PL"]
}

output "cluster_ids" {
  value = { for cluster in data.cloudless_clusters.europe.clusters : cluster.name => cluster.id }
}
