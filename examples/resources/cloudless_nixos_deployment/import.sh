#!/bin/sh
# The ID is the host, spelt as in the configuration. The key comes from ssh-agent, ssh_config or the provider block.
terraform import cloudless_nixos_deployment.web root@203.0.113.7
