resource "cloudless_nixos_deployment" "web" {
  system = "./result"
  host   = "203.0.113.7"
}

# terraform apply -invoke=action.cloudless_nixos_activate.web
action "cloudless_nixos_activate" "web" {
  config {
    host          = cloudless_nixos_deployment.web.host
    host_key      = cloudless_nixos_deployment.web.host_key
    health_checks = [{ url = "https://example.org/health" }]
  }
}
