#!/bin/sh
# Erases the disk that held / before the installer started, lays it out as the Fluence image is,
# and mounts it at /mnt. cloudless_nixos_install runs this in place of a disko script.
set -eu

# Written by record-disk.sh of cloudless_nixos_install, and carried over with the host keys.
record=/etc/ssh/ssh_host_cloudless_disk
# Erasing the disk erases what the record knows it by, so a second run goes by this file.
chosen=/run/cloudless-disk
# In sectors of 512 bytes: 3 GiB. It also tells a disk from cloud-init's seed.
smallest=6291456

refuse() {
  echo "Not erasing a disk: $*" >&2
  exit 1
}

# Must match the function of the same name in record-disk.sh.
fingerprint() {
  printf 'size=%s serial=%s id=%s\n' \
    "$(cat "/sys/block/$1/size")" \
    "$(cat "/sys/block/$1/serial" 2>/dev/null)" \
    "$(blkid --probe --match-tag PTUUID --match-tag UUID --output value "/dev/$1" | head -n 1)"
}

# A name can pass to a disk that is attached later; the sequence number cannot.
attachment() {
  echo "$1 $(cat "/sys/block/$1/diskseq" 2>/dev/null)"
}

candidates() {
  lsblk --noheadings --nodeps --raw --output KNAME,TYPE,RO | while read -r name type readonly; do
    if [ "$type $readonly" = "disk 0" ] && [ -e "/sys/block/$name/device" ] &&
      [ "$(cat "/sys/block/$name/size")" -ge "$smallest" ]; then
      echo "$name"
    fi
  done
}

find_disk() {
  if [ -e "$chosen" ]; then
    read -r disk _ <"$chosen"
    [ "$(attachment "$disk")" = "$(cat "$chosen")" ] ||
      refuse "/dev/$disk, which an earlier run chose, has been detached. Replace the VM."
  elif [ -e "$record" ]; then
    read -r version wanted <"$record" || true
    [ "$version" = 1 ] ||
      refuse "$record has a format that this script does not know. Take the provider and the NixOS module from one release."
    set --
    for name in $(candidates); do
      if [ "$(fingerprint "$name")" = "$wanted" ]; then set -- "$@" "$name"; fi
    done
    [ $# -gt 0 ] ||
      refuse "no writable disk of 3 GiB or more is the one that held / ($wanted). Restart the VM and apply again."
    [ $# -eq 1 ] ||
      refuse "the disks $* all look like the one that held /. Detach the data disks and apply again."
    disk=$1
  else
    # shellcheck disable=SC2046 # Kernel names hold no spaces.
    set -- $(candidates)
    [ $# -eq 1 ] ||
      refuse "nothing records which disk held /, and there are $# to choose from ($*). Restart the VM and install with cloudless_nixos_install, or detach the data disks."
    disk=$1
  fi
}

# The installed system finds its file systems by label, and would boot from whichever disk answers first.
check_labels() {
  for label in nixos ESP; do
    for device in $(blkid --cache-file /dev/null --match-token "LABEL=$label" --output device); do
      lsblk --noheadings --inverse --raw --output KNAME "$device" | grep -qx "$disk" ||
        refuse "$device, on another disk, has the label \"$label\", by which NixOS will look for its own file system. Relabel or detach it and apply again."
    done
  done
}

check_unused() {
  in_use=$(lsblk --noheadings --list --output MOUNTPOINTS "/dev/$disk" | grep -Ev '^ *(/mnt(/.*)?)? *$' | head -n 1)
  [ -z "$in_use" ] || refuse "/dev/$disk is in use as $in_use. Run this from the installer."
}

# Lets go of an earlier run's mounts, and of volumes that the installer activated by itself.
release() {
  while mountpoint --quiet /mnt; do
    umount --recursive /mnt || refuse "/mnt is busy. Wait for the earlier install to end and apply again."
  done
  for device in $(lsblk --noheadings --raw --paths --output NAME "/dev/$disk" | tac); do
    case $device in
    /dev/mapper/*) [ ! -e "$device" ] || dmsetup remove --retry "$device" ;;
    esac
  done
}

# udev rereads the partition table after a write, and the partitions vanish for a moment.
settle() {
  if command -v udevadm >/dev/null; then udevadm settle --timeout 60 || true; fi
}

partition() {
  case $disk in
  *[0-9]) echo "/dev/${disk}p$1" ;;
  *) echo "/dev/$disk$1" ;;
  esac
}

exec 9>"$chosen.lock"
flock 9

settle
find_disk
check_labels
check_unused
release

attachment "$disk" >"$chosen.new"
mv "$chosen.new" "$chosen"

echo "Erasing /dev/$disk"
sfdisk --quiet --lock --wipe always --wipe-partitions always "/dev/$disk" <<TABLE
label: gpt
start=8MiB, size=1017MiB, type=C12A7328-F81F-11D2-BA4B-00A0C93EC93B, name=ESP
start=1MiB, size=1MiB, type=21686148-6449-6E6F-744E-656564454649, name=no-fs
start=1025MiB, type=0FC63DAF-8483-4772-8E79-3D69D8477DE4, name=primary
TABLE
settle

mkfs.vfat -F 32 -n ESP "$(partition 1)" >/dev/null
mkfs.ext4 -q -F -L nixos "$(partition 3)"
settle

mkdir -p /mnt
mount -t ext4 "$(partition 3)" /mnt
mkdir /mnt/boot
mount -t vfat -o umask=0077 "$(partition 1)" /mnt/boot
