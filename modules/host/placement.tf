# The catalog is consulted when a choice is made, and the choice is then kept in
# state. A new cluster or a sold-out size must never replace a running server.

# For a new VM in the chosen cluster, where the address and the data disks may exist already.
data "cloudless_vm_offers" "region" {
  region    = local.region
  public_ip = false
}

# For choosing the cluster, which must have room for the whole server.
data "cloudless_vm_offers" "new_server" {
  region             = local.region
  slug               = local.size
  public_ip          = var.public_ip
  disk_gb            = max(var.boot_disk_gb, [for disk in var.data_disks : disk.size_gb if !disk.replicated]...)
  replicated_disk_gb = max(0, [for disk in var.data_disks : disk.size_gb if disk.replicated]...)
}

data "cloudless_clusters" "all" {}

locals {
  region = upper(trimspace(var.region))
  size   = lower(trimspace(var.size))

  offers        = data.cloudless_vm_offers.region.offers
  given_cluster = var.subnet != null ? var.subnet.cluster_id : var.cluster_id

  # Both lists are cheapest first.
  clusters_with_size = [for offer in local.offers : offer.cluster_id if offer.slug == local.size]
  clusters_with_room = data.cloudless_vm_offers.new_server.offers[*].cluster_id
  full_clusters      = setsubtract(local.clusters_with_size, local.clusters_with_room)

  # A new server joins its jump host. It does not follow that later, since another cluster would cost it its disks.
  required_cluster = local.given_cluster != null || var.jump_host == null ? local.given_cluster : var.jump_host.cluster_id

  # A required cluster that lacks the size passes here, and terraform_data.size says what it has instead.
  candidate_clusters = [
    for id in(local.required_cluster != null ? [local.required_cluster] : local.clusters_with_size) :
    id if !contains(local.full_clusters, id)
  ]

  regions = join(", ", sort(distinct(data.cloudless_clusters.all.clusters[*].region)))
  no_cluster_reason = (
    length(local.full_clusters) > 0 ? "The cluster that has it is out of public addresses, or of space for the disks. Choose another region or cluster or smaller disks, or try later." :
    length(local.offers) > 0 ? "On offer there: ${join(", ", distinct(local.offers[*].slug))}." :
    "Nothing is on offer there. The regions are: ${local.regions}."
  )

  cluster_id = local.given_cluster != null ? local.given_cluster : terraform_data.cluster.input

  cluster_offers   = [for offer in local.offers : offer if offer.cluster_id == local.cluster_id]
  offered_size     = one([for offer in local.cluster_offers : offer.configuration_id if offer.slug == local.size])
  configuration_id = local.offered_size != null ? local.offered_size : terraform_data.size.input
}

resource "terraform_data" "cluster" {
  input            = try(local.candidate_clusters[0], null)
  triggers_replace = local.region

  lifecycle {
    ignore_changes = [input]

    postcondition {
      condition     = self.input != null
      error_message = "No cluster in the region ${local.region} can take a server of the size ${local.size} now. ${local.no_cluster_reason}"
    }
  }
}

resource "terraform_data" "size" {
  input            = local.offered_size
  triggers_replace = [local.size, local.cluster_id]

  lifecycle {
    ignore_changes = [input]

    # Fails at plan, before the old VM is ended for one that cannot be had.
    postcondition {
      condition     = self.input != null
      error_message = "The server's cluster does not have the size ${local.size} for rent now, or is not in the region ${local.region}. On offer there: ${coalesce(join(", ", local.cluster_offers[*].slug), "nothing")}."
    }
  }
}
