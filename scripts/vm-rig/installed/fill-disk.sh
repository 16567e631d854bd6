#!/usr/bin/env bash
# Usage: fill-disk.sh SYSTEM
# make-disk.sh runs this in a chroot of the activated system. It runs the system's own boot loader installer,
# and packs the root and /boot into a disk with the partition numbers and labels of nix/nixos/make-disk.sh.
set -euo pipefail
# shellcheck source=scripts/vm-rig/disk-functions.sh
. /run/rig/disk-functions.sh
system=$1
disk=/run/folder/disk.raw
# The EFI system partition has room for about four kernels.
esp_mib=64
root_mib=1024
root_start_mib=$((2 + esp_mib))
export NIXOS_NO_SYNC=1

has_esp() { grep -q ' /boot ' /etc/fstab; }

# The installer calls grub-install only if the state file differs from the system's, so that file is put there too.
install_grub() {
  local prefix='(,gpt3)/boot/grub'
  local modules=(part_gpt ext2 fat linux loadenv normal search serial test)
  mkdir -p /boot/grub/i386-pc
  if has_esp; then
    prefix='(,gpt1)/grub'
    mkdir -p /boot/EFI/BOOT /boot/grub/x86_64-efi
    grub-mkimage --format x86_64-efi --prefix "$prefix" --output /boot/grub/x86_64-efi/core.efi "${modules[@]}"
    cp /boot/grub/x86_64-efi/core.efi /boot/EFI/BOOT/BOOTX64.EFI
  fi
  grub-mkimage --format i386-pc --prefix "$prefix" --output /boot/grub/i386-pc/core.img biosdisk "${modules[@]}"
  embed_grub $disk /boot/grub/i386-pc/core.img
  grub-editenv /boot/grub/grubenv create
  install -m 644 /nix/store/*-grub-state /boot/grub/state
  "$system/bin/switch-to-configuration" boot
}

install_systemd_boot() {
  SYSTEMD_RELAX_ESP_CHECKS=1 NIXOS_INSTALL_BOOTLOADER=1 "$system/bin/switch-to-configuration" boot
}

truncate --size $((root_start_mib + root_mib + 1))M $disk
{
  echo 'label: gpt'
  if has_esp; then echo "${disk}1: start=2MiB, size=${esp_mib}MiB, type=uefi, name=ESP"; fi
  echo "${disk}2: start=1MiB, size=1MiB, type=21686148-6449-6E6F-744E-656564454649"
  echo "${disk}3: start=${root_start_mib}MiB, size=${root_mib}MiB, type=linux"
} | sfdisk --quiet --no-reread --no-tell-kernel $disk

systemd-id128 new >/etc/machine-id
if has_esp; then mount -t tmpfs tmpfs /boot; fi
if grep -q 'INSTALL_BOOTLOADER=.*-install-grub' "$system/bin/switch-to-configuration"; then
  install_grub
else
  install_systemd_boot
fi
rm /var/log/switch.log

if has_esp; then
  mkfs.vfat -C -n ESP /run/esp.raw $((esp_mib * 1024)) >/dev/null
  mcopy -s -i /run/esp.raw /boot/* ::
  write_at $disk $((2 * mib)) </run/esp.raw
fi
# Unlike /, this view of the root has nothing mounted in it.
# The inode tables are marked as zeroed, or the guest would spend its first minutes writing them.
mke2fs -q -t ext4 -L nixos -E offset=$((root_start_mib * mib)),assume_storage_prezeroed=1 \
  -d /run/folder/root $disk ${root_mib}M
