# { options = ["Port=2222", "ConnectTimeout=5"], config_file = null }
output "ssh" {
  value = provider::cloudless::parse_ssh_options("-p 2222 -o ConnectTimeout=5")
}
