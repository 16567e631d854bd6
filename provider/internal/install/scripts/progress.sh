#!/bin/sh
# Runs as root in the installer. Prints how far an earlier install came: "blank", "formatted" or "installed".
# It fails where a disk holds a NixOS that no install of ours was about to replace.
set -eu

refuse() {
  echo "The host runs an installer that this resource did not start, and $*" >&2
  exit 1
}

# The first two are records from the stock system. format.sh and make-disk.sh write the others.
ours() {
  [ -e /etc/ssh/ssh_host_cloudless_keys ] || [ -e /etc/ssh/ssh_host_cloudless_disk ] ||
    [ -e /run/cloudless-format.log ] || [ -e /run/cloudless-disk ]
}

# A step of an interrupted install may still be running, and holds this lock until it ends.
exec 9>/run/cloudless-install.lock
flock 9

if [ -e /run/cloudless-installed ]; then
  echo installed
  exit
fi

# format.sh makes this folder once the disk script has succeeded.
if [ -d /mnt/nix/var/nix ]; then
  if ! ours && [ -s /mnt/etc/machine-id ]; then
    refuse "/mnt holds a system that has run before. Reboot into it."
  fi
  echo formatted
  exit
fi

# Our disk script and NixOS's manual label the root "nixos"; disko names each partition disk-DISK-PARTITION.
# Such a name outlasts wipefs, so it counts only on a partition that holds something.
nixos_devices() {
  blkid -c /dev/null -o export 2>/dev/null | while read -r line; do
    case $line in
    DEVNAME=*) device=${line#*=} filled='' ;;
    TYPE=*) filled=1 ;;
    LABEL=nixos) echo "$device" ;;
    PARTLABEL=disk-*-*) [ -z "$filled" ] || echo "$device" ;;
    esac
  done | sort -u | xargs
}

if ! ours; then
  devices=$(nixos_devices)
  [ -z "$devices" ] ||
    refuse "$devices looks like an installed NixOS. Reboot into it or, to erase it on purpose, run wipefs -a $devices there."
fi
echo blank
