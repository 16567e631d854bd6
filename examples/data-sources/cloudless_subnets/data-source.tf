data "cloudless_cluster" "main" {
  region = "DE"
}

data "cloudless_subnets" "main" {
  cluster_ids = [data.cloudless_cluster.main.id]
}

output "default_subnet_id" {
  value = one([for subnet in data.cloudless_subnets.main.subnets : subnet.id if subnet.is_default])
}
