#!/bin/sh
# Runs as root on the stock system, before the installer starts. Prints the disk that holds /, and
# records it for nix/nixos/make-disk.sh in terms that outlast a change of device names. It writes to no disk device.
set -eu
PATH=$PATH:/usr/sbin:/sbin

# The kexec installer carries /etc/ssh/ssh_host_* over, so the record arrives whatever happens to the deployer.
record=/etc/ssh/ssh_host_cloudless_disk

refuse() {
  echo "$*" >&2
  exit 1
}

# Must match the function of the same name in make-disk.sh.
fingerprint() {
  printf 'size=%s serial=%s id=%s\n' \
    "$(cat "/sys/block/$1/size")" \
    "$(cat "/sys/block/$1/serial" 2>/dev/null)" \
    "$(blkid -p -s PTUUID -s UUID -o value "/dev/$1" | head -n 1)"
}

disks_under() {
  lsblk -nrs -o KNAME,TYPE "$1" | sed -n 's/ disk$//p' | sort -u | xargs
}

root_column() {
  findmnt -nrv -o "$1" / | tail -n 1
}

rm -f "$record"

# The source may be /dev/root, which does not exist. The number names no device on btrfs.
source=$(root_column SOURCE)
number=/sys/dev/block/$(root_column MAJ:MIN)
if [ -e "$number" ]; then
  source=/dev/$(basename "$(readlink -f "$number")")
fi
disk=
if [ -b "$source" ]; then
  disk=$(disks_under "$source")
fi
case $disk in
"") refuse "/ is on $source, which is not on a disk. Describe the disk to erase with disko." ;;
*" "*) refuse "/ is spread over the disks $disk. Describe the disks to erase with disko." ;;
esac

for name in $(lsblk -nr -o KNAME "/dev/$disk"); do
  shared=$(disks_under "/dev/$name")
  [ "$shared" = "$disk" ] ||
    refuse "/ is on /dev/$disk, but the volume $name is spread over the disks $shared. Describe the disks to erase with disko."
  for member in /sys/fs/btrfs/*/devices/"$name"; do
    [ -e "$member" ] || continue
    set -- "${member%/*}"/*
    [ $# -eq 1 ] ||
      refuse "/ is on /dev/$disk, but its btrfs is spread over $# devices. Describe the disks to erase with disko."
  done
done

wanted=$(fingerprint "$disk")
for other in $(lsblk -dnr -o KNAME); do
  if [ "$other" != "$disk" ] && [ "$(fingerprint "$other")" = "$wanted" ]; then
    refuse "/ is on /dev/$disk, but /dev/$other is a copy that the installer could not tell from it. Detach /dev/$other for the install."
  fi
done

for label in nixos ESP; do
  for device in $(blkid -c /dev/null -t "LABEL=$label" -o device); do
    [ "$(disks_under "$device")" = "$disk" ] ||
      refuse "$device, on another disk than /, has the label \"$label\", by which NixOS will look for its own file system. Relabel or detach it."
  done
done

echo "1 $wanted" >"$record"
echo "/dev/$disk"
