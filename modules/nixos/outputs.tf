output "system" {
  description = "Store path of the deployed system."
  value       = cloudless_nixos_deployment.this.system_path
}

output "running_system" {
  description = "Store path of the system that the host runs."
  value       = cloudless_nixos_deployment.this.running_system
}

output "boot_system" {
  description = "Store path of the system that the host boots."
  value       = cloudless_nixos_deployment.this.boot_system
}

output "generation" {
  description = "Number of the host's current generation."
  value       = cloudless_nixos_deployment.this.generation
}

output "host_key" {
  description = "The host's pinned SSH key."
  value       = cloudless_nixos_deployment.this.host_key
}

output "reboot_required" {
  description = "Whether the host runs another kernel, initrd, modules or kernel parameters than it would boot."
  value       = cloudless_nixos_deployment.this.reboot_required
}

output "previous_system" {
  description = "Store path of the system that the host ran before `running_system`."
  value       = cloudless_nixos_deployment.this.previous_system
}

output "reachable" {
  description = "Whether the last refresh or apply could log in to the host."
  value       = cloudless_nixos_deployment.this.reachable
}

output "failed_units" {
  description = "The units that have failed on the host."
  value       = cloudless_nixos_deployment.this.failed_units
}

output "changes" {
  description = "What the planned or latest update does to the host: `start`, `stop`, `restart`, `reload`, `keep_running`, `reboot`, `reboot_reasons`, `inhibitors` and `summary`."
  value       = cloudless_nixos_deployment.this.changes
}
