#!/bin/sh
# Stand-in for the program that installs a NixOS boot loader, which is named after that loader.
# /boot/installed names the loader on the disk, and /boot/default is the system that it starts. Another loader
# writes its own entries and succeeds, but the installed one never reads them.
set -eu
loader=${0##*/}
mkdir -p /boot
if [ "${NIXOS_INSTALL_BOOTLOADER-}" = 1 ] || [ ! -s /boot/installed ]; then echo "$loader" >/boot/installed; fi
read -r installed </boot/installed
if [ "$installed" = "$loader" ]; then ln -sfn "$1" /boot/default; fi
