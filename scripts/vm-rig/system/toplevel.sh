#!/bin/sh
# Writes a system's store path from the variables that system.nix sets.
# shellcheck disable=SC2154 # Nix sets the variables
set -eu
mkdir -p "$out/bin"
cd "$out"

printf %s "$version" >nixos-version
printf %s "$system" >system
printf %s "$kernelParams" >kernel-params
echo 'systemd 2' >init-interface-version
echo '{}' >switch-inhibitors
ln -s "$kernel" kernel
ln -s "$initrd" initrd
ln -s "$modules" kernel-modules
ln -s "$programs" sw

cp -R "$debianEtc" etc
chmod -R u+w etc
for file in $files; do install -D -m 644 "${file#*=}" "etc/${file%%=*}"; done
mkdir etc/systemd/system/multi-user.target.wants
for unit in $wanted; do ln -s "../$unit" etc/systemd/system/multi-user.target.wants; done

# Usage: fill_in SCRIPT
# These scripts run before there is a /bin/sh, so the store's busybox runs them.
fill_in() { sed -e "1s|.*|#!$busybox sh|" -e "s|@out@|$out|" "$1"; }
fill_in "$initScript" >init
fill_in "$activationScript" >activate
printf '%s\n' "$onActivate" >>activate
chmod +x init activate
install "$switch" bin/switch-to-configuration
install "$installBootloader" bin/install-bootloader
install "$linkBootDisk" bin/link-boot-disk
