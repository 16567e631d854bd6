#!/usr/bin/env bash
# Usage: make-disk.sh SYSTEM FOLDER
# Makes FOLDER/disk.raw, on which SYSTEM is installed, without booting anything. SYSTEM is a store path that
# ../system has built, in the store that Nix's variables name. FOLDER/root is left as the disk's root file system was
# made from it, and files that are there beforehand, such as a host key, get on the disk too.
set -euo pipefail
source=$(cd "$(dirname "$0")/.." && pwd)
system=$1
folder=$(cd "$2" && pwd)
root=$folder/root
umask 022

mkdir -p "$root"/{boot,dev,proc,run,sys}
nix --extra-experimental-features nix-command copy --quiet --no-check-sigs --to "$root" "$system"
ln -s "$system" "$root/nix/var/nix/profiles/system-1-link"
ln -s system-1-link "$root/nix/var/nix/profiles/system"

# The chroot has no /sys and no block device, so a boot loader's installer can reach neither firmware nor a disk.
# shellcheck disable=SC2016 # the inner shell expands its arguments
PATH=$PATH:/usr/sbin:/sbin unshare --map-root-user --mount --pid --fork sh -ec '
  # Changing the propagation of mounts, as the installer of systemd-boot does, needs a root that is a mount.
  mount --bind "$1/root" "$1/root"
  cd "$1/root"
  mount -t tmpfs tmpfs run
  mount -t tmpfs tmpfs dev
  mount -t proc proc proc
  for device in null zero urandom; do
    touch "dev/$device"
    mount --bind "/dev/$device" "dev/$device"
  done
  mkdir run/rig run/folder
  mount --bind "$2" run/rig
  mount --bind "$1" run/folder
  chroot . "$3/activate"
  exec chroot . /usr/bin/env -i PATH=/usr/sbin:/usr/bin LC_ALL=C bash /run/rig/installed/fill-disk.sh "$3"
' sh "$folder" "$source" "$system"
