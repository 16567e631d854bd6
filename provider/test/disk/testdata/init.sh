#!/usr/bin/bash
# The first process of the test machine. It runs each line that arrives on the second serial port.
set -eu
export PATH=/usr/bin

/usr/bin/busybox --install -s /usr/bin
mkdir -p /bin /dev /etc/ssh /proc /run /stock /sys
ln -s /usr/bin/bash /bin/sh
mount -t devtmpfs devtmpfs /dev
mount -t proc proc /proc
mount -t sysfs sysfs /sys

# Disks stay unbound until a test attaches them, in the order of its choice.
while read -r module; do
  case $module in */virtio_blk.*) echo 0 >/sys/bus/virtio/drivers_autoprobe ;; esac
  insmod "$module" || true
done </modules/order
driver=/sys/bus/virtio/drivers/virtio_blk

# Usage: attach NUMBER...
# Starts afresh, as the installer does: nothing is mounted, and disks are named vda, vdb... in this order.
attach() {
  for folder in /stock /mnt; do
    if grep -q " $folder " /proc/mounts; then umount --recursive $folder; fi
  done
  for volume in /sys/block/dm-*; do
    [ ! -e "$volume" ] || dmsetup remove_all
  done
  for device in "$driver"/virtio*; do
    [ ! -e "$device" ] || echo "${device##*/}" >$driver/unbind
  done
  rm -f /run/cloudless-disk
  for number; do echo "virtio$number" >$driver/bind; done
}

# Usage: on_stock DEVICE COMMAND...
# Runs a command with the device as /. It shares /etc/ssh with the installer, as kexec would have it.
on_stock() {
  mount -t ext4 "$1" /stock
  shift
  for folder in /bin /dev /etc /lib* /nix /proc /sys /usr; do
    if [ -d "$folder" ]; then mkdir -p "/stock$folder" && busybox mount -o bind "$folder" "/stock$folder"; fi
  done
  chroot /stock "$@"
}

exec </dev/ttyS1 >/dev/ttyS1 2>&1
stty raw -echo
set +e
echo "@@ 0"
while read -r line; do
  (set -e && eval "$line") </dev/null
  printf '\n@@ %d\n' $?
done
