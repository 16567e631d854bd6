#!/bin/sh
# Stands for booting from the new disk. A guest has only one root folder, so what was
# installed under /mnt takes the place of the installer's files there.
set -eu
system=$(readlink "/mnt/nix/var/nix/profiles/$(readlink /mnt/nix/var/nix/profiles/system)")

for path in /mnt/nix/store/*; do
  [ -e "${path#/mnt}" ] || cp -al "$path" /nix/store/
done
nix-store --store /mnt --dump-db | nix-store --load-db
nix-env --profile /nix/var/nix/profiles/system --set "$system"

rm -r /etc/ssh/ssh_host_* /root/.ssh /root/.nix-profile /root/first-boot /boot/default
rm -rf /root/installer-bin /etc/ssh/sshd_config.d/installer.conf
for folder in /mnt/etc /mnt/home /mnt/root /mnt/var; do
  if [ -d $folder ]; then cp -a $folder /; fi
done
# shellcheck disable=SC2114 # It is the guest's.
rm -rf /mnt
printf '%s\n' ID=nixos 'PRETTY_NAME="NixOS (stand-in)"' >/etc/os-release

ln -sfn "$system" /run/booted-system
ln -sfn "$system" /run/current-system
if [ -x "$system/init" ]; then exec "$system/init"; fi
exec "$system/bin/switch-to-configuration" test
