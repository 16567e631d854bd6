terraform {
  required_providers {
    cloudless = { source = "cloudless/cloudless" }
  }
}

variable "public_keys" {
  description = "The key that the tests log in with, and another."
  type        = list(string)
}

resource "cloudless_ssh_key" "operator" {
  count = length(var.public_keys)

  name       = "operator-${count.index}"
  public_key = var.public_keys[count.index]
}

data "cloudless_cluster" "main" {
  region = "DE"
}

output "cluster_id" {
  description = "The cluster that the servers go to."
  value       = data.cloudless_cluster.main.id
}

output "key_ids" {
  description = "The keys' IDs."
  value       = cloudless_ssh_key.operator[*].id
}
