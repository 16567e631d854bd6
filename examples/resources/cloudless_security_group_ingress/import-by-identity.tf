import {
  to       = cloudless_security_group_ingress.peers
  identity = { id = "7c2e9d44-1b3f-4e6a-8c05-6a9b0d1e2f34" }
}
