data "cloudless_nixos_system" "web" {
  flake = ".#web"
  build = false
}

resource "cloudless_nixos_deployment" "web" {
  system = data.cloudless_nixos_system.web.path
  host   = "root@203.0.113.7"
  reboot = "if_needed"

  # The plan builds the system only if the host needs it.
  derivation      = data.cloudless_nixos_system.web.derivation
  derivation_from = data.cloudless_nixos_system.web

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

# Each plan and apply warns of a host that is down or has failed units, and goes on.
check "web" {
  assert {
    condition     = cloudless_nixos_deployment.web.reachable
    error_message = "web does not answer."
  }
  assert {
    condition     = length(cloudless_nixos_deployment.web.failed_units) == 0
    error_message = "Failed on web: ${join(", ", cloudless_nixos_deployment.web.failed_units)}."
  }
}
