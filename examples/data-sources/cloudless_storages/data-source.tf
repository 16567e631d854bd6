# A disk is billed whether or not a VM has it.
data "cloudless_storages" "idle" {
  attached = false
}

output "idle_disks" {
  value = { for disk in data.cloudless_storages.idle.storages : disk.id => disk.volume_gb }
}
