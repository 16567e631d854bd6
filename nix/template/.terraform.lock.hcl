# This file is maintained automatically by "terraform init".
# Manual edits may be lost in future updates.

provider "registry.terraform.io/cloudless/cloudless" {
  version = "0.2.0"
  hashes = [
    "h1:LadquT1KIfDnti1+BJxIZB6Ptr5MSThFYgIScHY/cZA=",
  ]
}
