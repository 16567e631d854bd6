# Functions for making a disk in a file, which assemble.sh and installed/fill-disk.sh share.
# shellcheck shell=bash

mib=$((1024 * 1024))

# Usage: write_at FILE OFFSET <BYTES
write_at() { dd of="$1" seek="$2" oflag=seek_bytes bs=1M conv=notrunc status=none; }

# Usage: embed_grub DISK CORE_IMAGE
# Does the work of grub-install, which needs a block device, on a disk whose BIOS boot partition starts at 1 MiB.
# The boot sector loads GRUB's first sector, number 2048, which loads the rest from number 2049.
# Each holds that number at a fixed offset.
embed_grub() {
  head -c 440 /usr/lib/grub/i386-pc/boot.img | write_at "$1" 0
  printf '\x00\x08' | write_at "$1" 92
  write_at "$1" $mib <"$2"
  printf '\x01\x08' | write_at "$1" $((mib + 500))
}
