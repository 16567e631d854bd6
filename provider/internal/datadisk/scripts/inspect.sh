#!/bin/sh
# Describes each disk and the volumes on it, as lines of KEY=VALUE for devices.go. It writes to no disk.
set -eu

# An ordinary guest of the sandbox is a set of namespaces, which has no disks to describe.
if [ -e /sandbox/boot_id ] && [ ! -d /sys/block ]; then
  echo SANDBOX=1
  exit 0
fi

disks=$(lsblk --noheadings --nodeps --raw --output KNAME,TYPE,RO)
for disk in $(echo "$disks" | sed -n 's/ disk 0$//p'); do
  # A disk in memory, such as zram, has no device.
  [ -e "/sys/block/$disk/device" ] || continue
  echo "DISK=$disk"
  echo "SECTORS=$(cat "/sys/block/$disk/size")"
  echo "SEQUENCE=$(cat "/sys/block/$disk/diskseq" 2>/dev/null)"
  lsblk --noheadings --list --output MOUNTPOINTS "/dev/$disk" | sed -n 's|^ *\(/[^ ]*\) *$|MOUNT=\1|p'
  # The first volume is the whole disk. udev's records may be stale, so each volume is probed.
  for volume in $(lsblk --noheadings --raw --output KNAME "/dev/$disk"); do
    echo "VOLUME=$volume"
    # blkid fails where it recognises nothing.
    blkid --probe --output export --match-tag TYPE --match-tag PTTYPE --match-tag UUID --match-tag LABEL \
      "/dev/$volume" || true
  done
done
