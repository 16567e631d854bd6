variable "vm" {
  type        = object({ id = string, cluster_id = string })
  description = "A cloudless_vm without a public interface."
}

resource "cloudless_public_ip" "web" {
  cluster_id = var.vm.cluster_id
  name       = "web"
}

resource "cloudless_vm_public_ip_attachment" "web" {
  vm_id        = var.vm.id
  public_ip_id = cloudless_public_ip.web.id
}
