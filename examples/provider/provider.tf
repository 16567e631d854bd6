terraform {
  required_providers {
    cloudless = { source = "cloudless/cloudless" }
  }
}

# The API key comes from FLUENCE_API_KEY. Without any settings the block can be left out.
provider "cloudless" {
  ssh = {
    private_key_file = "~/.ssh/id_ed25519"
  }
}
