#!/bin/sh
# The next apply learns the host key, and fails rather than install if the host does not run NixOS.
terraform import cloudless_nixos_install.web 203.0.113.7
