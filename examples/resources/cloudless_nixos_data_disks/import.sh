#!/bin/sh
# The next apply looks for the file systems, as a creation does. So an import is never needed to keep data.
terraform import cloudless_nixos_data_disks.db 203.0.113.7
