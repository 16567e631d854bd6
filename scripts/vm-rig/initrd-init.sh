#!/bin/busybox sh
# The initrd of the stock image and of the systems: mounts the kernel command line's root= and runs its init=.
# A system's initrd also has the file /commands, which runs first.
# shellcheck shell=dash
set -eu
/bin/busybox mkdir -p /dev /proc /sysroot
/bin/busybox mount -t proc proc /proc
mount -t devtmpfs devtmpfs /dev
# shellcheck source=/dev/null
if [ -e /commands ]; then . /commands; fi
modprobe virtio_blk

root=''
init=/sbin/init
panic_on_fail=false
read -r parameters </proc/cmdline
for parameter in $parameters; do
  case $parameter in
  root=*) root=${parameter#*=} ;;
  init=*) init=${parameter#*=} ;;
  boot.panic_on_fail | stage1panic=1) panic_on_fail=true ;;
  esac
done

# As in NixOS's first stage, a failure ends the first process, which panics the kernel, or waits for a key.
fail() {
  echo "An error occurred in stage 1 of the boot process: $1"
  if $panic_on_fail; then exit 1; fi
  while :; do sleep 3600; done
}

tries=3
until device=$(findfs "$root"); do
  tries=$((tries - 1))
  [ $tries -gt 0 ] || fail "$root did not appear."
  echo "Waiting for $root"
  sleep 1
done
mount -t ext4 "$device" /sysroot || fail "$device cannot be mounted."
mkdir -p /sysroot/dev /sysroot/proc
mount --move /dev /sysroot/dev
mount --move /proc /sysroot/proc
exec /bin/busybox switch_root /sysroot "$init"
