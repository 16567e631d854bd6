terraform {
  required_version = ">= 1.11"

  required_providers {
    cloudless = { source = "cloudless/cloudless" }
  }
}
