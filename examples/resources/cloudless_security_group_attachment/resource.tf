variable "vm" {
  type        = object({ cluster_id = string, network_interface_ids = list(string) })
  description = "A cloudless_vm in the default subnet."
}

resource "cloudless_security_group" "closed" {
  cluster_id   = var.vm.cluster_id
  name         = "closed"
  ingress_mode = "deny_all"
}

resource "cloudless_security_group_attachment" "closed" {
  network_interface_id = var.vm.network_interface_ids[0]
  security_group_id    = cloudless_security_group.closed.id
}
