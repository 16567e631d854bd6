resource "cloudless_nixos_deployment" "web" {
  system = "./result"
  host   = "203.0.113.7"
}

# terraform apply -invoke=action.cloudless_nixos_reboot.web
action "cloudless_nixos_reboot" "web" {
  config {
    host          = cloudless_nixos_deployment.web.host
    host_key      = cloudless_nixos_deployment.web.host_key
    health_checks = [{ command = "systemctl is-active nginx" }]
  }
}
