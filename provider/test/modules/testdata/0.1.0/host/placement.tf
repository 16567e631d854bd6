# The catalog is consulted when a choice is made, and the choice is then kept in
# state. A new cluster or a sold-out size must never replace a running server.

data "cloudless_vm_offers" "region" {
  region = local.region
}

data "cloudless_clusters" "all" {}

locals {
  region = upper(trimspace(var.region))
  size   = lower(trimspace(var.size))

  offers        = data.cloudless_vm_offers.region.offers
  size_offers   = [for offer in local.offers : offer if offer.slug == local.size]
  given_cluster = var.subnet != null ? var.subnet.cluster_id : var.cluster_id

  cluster_id = local.given_cluster != null ? local.given_cluster : terraform_data.cluster.input

  cluster_offers   = [for offer in local.offers : offer if offer.cluster_id == local.cluster_id]
  offered_size     = one([for offer in local.cluster_offers : offer.configuration_id if offer.slug == local.size])
  configuration_id = local.offered_size != null ? local.offered_size : terraform_data.size.input
}

resource "terraform_data" "cluster" {
  input            = local.given_cluster != null ? local.given_cluster : try(local.size_offers[0].cluster_id, null)
  triggers_replace = local.region

  lifecycle {
    ignore_changes = [input]

    postcondition {
      condition     = self.input != null
      error_message = "No cluster in the region ${local.region} has the size ${local.size} for rent now. ${length(local.offers) == 0 ? "Nothing is on offer there. The regions are: ${join(", ", sort(distinct(data.cloudless_clusters.all.clusters[*].region)))}." : "On offer there: ${join(", ", distinct(local.offers[*].slug))}."}"
    }
  }
}

resource "terraform_data" "size" {
  input            = local.offered_size
  triggers_replace = [local.size, local.cluster_id]

  lifecycle {
    ignore_changes = [input]

    # Fails at plan, before the old VM is destroyed for one that cannot be had.
    postcondition {
      condition     = self.input != null
      error_message = "The server's cluster does not have the size ${local.size} for rent now, or is not in the region ${local.region}. On offer there: ${coalesce(join(", ", local.cluster_offers[*].slug), "nothing")}."
    }
  }
}
