# { nix_arguments = ["--impure"], remote_build = true, specialisation = null }
output "arguments" {
  value = provider::cloudless::parse_rebuild_arguments(["--impure", "--build-host", "root@builder"])
}
