data "cloudless_storage" "postgres" {
  name = "postgres"
}

output "size_gb" {
  value = data.cloudless_storage.postgres.volume_gb
}
