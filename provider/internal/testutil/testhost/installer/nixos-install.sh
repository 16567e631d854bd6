#!/bin/sh
# Stand-in for nixos-install. Like the real one, it sets the profile in the store under /mnt,
# which fails unless the system is there, and installs a boot entry.
set -eu
# shellcheck disable=SC1091 # A test writes it.
if [ -e /etc/before-nixos-install ]; then . /etc/before-nixos-install; fi

[ "$1 $2 $3 $4 $5" = "--root /mnt --no-root-passwd --no-channel-copy --system" ]
nix-env --store /mnt --profile /mnt/nix/var/nix/profiles/system --set "$6"
: >/mnt/etc/NIXOS
# Stands for the activation in a chroot, whose failure the real program ignores.
# shellcheck disable=SC1091 # A test writes it.
if [ -e /etc/before-boot-loader ]; then (. /etc/before-boot-loader) || true; fi
ln -sfn /root/first-boot /boot/default
echo "installation finished!"
