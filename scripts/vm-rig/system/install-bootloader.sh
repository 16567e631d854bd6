#!/bin/sh
# Usage: install-bootloader SYSTEM
# Stand-in for NixOS's install-grub.pl, as nix/nixos/boot.nix sets it up. It writes a menu whose default is SYSTEM,
# with a submenu of the generations, and installs the real GRUB for BIOS and EFI the first time or on request.
set -eu
PATH=/usr/sbin:/usr/bin
default=$1
profile=/nix/var/nix/profiles/system

# Usage: copy_to_boot LINK
# GRUB reads only /boot, so kernels and initrds are copied there. Prints the copy's path inside /boot.
copy_to_boot() {
  source=$(readlink -f "$1")
  copy=/kernels/${source##*/}
  if [ ! -e "/boot$copy" ]; then
    cp "$source" "/boot$copy.new"
    mv "/boot$copy.new" "/boot$copy"
  fi
  echo "$copy"
}

# Usage: entry TITLE SYSTEM
entry() {
  system=$(readlink -f "$2")
  kernel=$(copy_to_boot "$system/kernel")
  initrd=$(copy_to_boot "$system/initrd")
  cat <<ENTRY
menuentry "$1" {
  linux $kernel init=$system/init $(cat "$system/kernel-params")
  initrd $initrd
}
ENTRY
}

menu() {
  cat <<'HEADER'
set timeout=0
if [ "$grub_platform" = pc ]; then
  serial --unit=0 --speed=115200
  terminal_output --append serial
fi
HEADER
  entry NixOS "$default"
  echo 'submenu "NixOS - All configurations" {'
  for generation in $(printf '%s\n' $profile-*-link | sed -nE 's/.*-([0-9]+)-link$/\1/p' | sort -rn); do
    entry "NixOS - Configuration $generation" "$profile-$generation-link"
  done
  echo '}'
}

echo "updating GRUB 2 menu..." >&2
mkdir -p /boot/grub /boot/kernels
menu >/boot/grub/grub.cfg.new
mv /boot/grub/grub.cfg.new /boot/grub/grub.cfg

if [ "${NIXOS_INSTALL_BOOTLOADER-}" = 1 ] || [ ! -e /boot/grub/state ]; then
  echo "installing the GRUB 2 boot loader..." >&2
  "$default/bin/link-boot-disk" /boot /dev/fluence-boot-disk
  # Copying every module would take an emulated machine long.
  set -- --install-modules='normal linux serial test loadenv' --fonts= --locales= --themes=
  grub-install "$@" --target=i386-pc "$(readlink /dev/fluence-boot-disk)"
  grub-install "$@" --target=x86_64-efi --efi-directory=/boot --removable --no-nvram
  printf '%s\n' grub 2 both /dev/fluence-boot-disk /boot >/boot/grub/state
fi
sync --file-system /boot
