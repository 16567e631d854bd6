variable "public_key" {
  type        = string
  description = "Such as the contents of ~/.ssh/id_ed25519.pub."
}

resource "cloudless_ssh_key" "laptop" {
  name       = "laptop"
  public_key = var.public_key
}
