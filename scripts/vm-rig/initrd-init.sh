#!/bin/busybox sh
# The initrd of the stock image and of the systems: mounts the kernel command line's root= and runs its init=.
# shellcheck shell=dash
set -eu
/bin/busybox mkdir -p /dev /proc /sysroot
/bin/busybox mount -t proc proc /proc
mount -t devtmpfs devtmpfs /dev
modprobe virtio_blk

root='' init=/sbin/init
read -r parameters </proc/cmdline
for parameter in $parameters; do
  case $parameter in
  root=*) root=${parameter#*=} ;;
  init=*) init=${parameter#*=} ;;
  esac
done

until device=$(findfs "$root"); do
  echo "Waiting for $root"
  sleep 1
done
mount -t ext4 "$device" /sysroot
mkdir -p /sysroot/dev /sysroot/proc
mount --move /dev /sysroot/dev
mount --move /proc /sysroot/proc
exec /bin/busybox switch_root /sysroot "$init"
