data "cloudless_nixos_system" "web" {
  flake = ".#web"
}

resource "cloudless_nixos_deployment" "web" {
  system = data.cloudless_nixos_system.web.path
  host   = "root@203.0.113.7"
  reboot = "if_needed"

  # The host goes back by itself unless a new login works and these pass.
  health_checks = [
    { command = "systemctl is-active nginx" },
    { url = "https://example.org/", timeout = "20s" },
  ]

  secrets = {
    db = { source_file = "db.key", owner = "postgres", restart_units = ["postgresql.service"] }
  }

  keep_generations = 10
}
