#!/bin/sh
# Usage: link-boot-disk.sh FOLDER LINK
# Points LINK at the disk that holds FOLDER. On failure no link is left, and grub-install stops.
set -eu

folder=$1
link=$2

rm -f "$link"
source=$(findmnt --noheadings --nofsroot --output SOURCE --target "$folder" | tail -n 1)
disk=$(lsblk --noheadings --nodeps --paths --output PKNAME "$source" || true)
if [ ! -b "$disk" ]; then
  echo "$folder is on $source, which is not a partition of a disk: set boot.loader.grub.devices." >&2
  exit 1
fi
ln -s "$disk" "$link"
