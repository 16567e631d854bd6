# A disk is billed whether or not a VM has it.
list "cloudless_storage" "idle" {
  provider = cloudless

  config {
    attached = false
  }
}
