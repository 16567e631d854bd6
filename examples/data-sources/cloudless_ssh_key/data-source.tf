# Or: public_key = file(pathexpand("~/.ssh/id_ed25519.pub"))
data "cloudless_ssh_key" "laptop" {
  name = "laptop"
}
