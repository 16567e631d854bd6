data "cloudless_vm" "web" {
  name = "web"
}

# terraform apply -invoke=action.cloudless_vm_restart.web
action "cloudless_vm_restart" "web" {
  config {
    vm_id = data.cloudless_vm.web.id
  }
}
