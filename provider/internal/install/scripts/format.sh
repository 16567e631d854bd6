#!/bin/sh
# Runs as root in the installer, after step.sh. The disk script $1 erases the disk and mounts it at /mnt.
logged format "$1"
# From here on, progress.sh reports that the disk must not be erased again.
mkdir -p /mnt/nix/var/nix
tail -n 100 /run/cloudless-format.log
