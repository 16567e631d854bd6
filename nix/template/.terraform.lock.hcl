# This file is maintained automatically by "terraform init".
# Manual edits may be lost in future updates.

provider "registry.terraform.io/cloudless/cloudless" {
  version = "0.1.0"
  hashes = [
    "h1:IP/t8MOLAucjA/CkUgB1Mjdanxt9UIu0jTjSIVjODOI=",
  ]
}
