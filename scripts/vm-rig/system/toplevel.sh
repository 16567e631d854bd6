#!/bin/sh
# Writes a system's store path from the variables that system.nix sets.
# shellcheck disable=SC2154 # Nix sets the variables
set -eu
mkdir -p "$out/bin" "$out/specialisation"
cd "$out"

printf %s "$version" >nixos-version
printf %s "$system" >system
printf %s "$kernelParams" >kernel-params
printf 'systemd 2' >init-interface-version
echo '{}' >switch-inhibitors
printf '%s\n' "$bootspec" >boot.json
ln -s "$kernel" kernel
ln -s "$initrd" initrd
ln -s "$modules" kernel-modules
ln -s "$programs" sw
ln -s "$systemd" systemd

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

# The provider reads this wrapper, so it is spelt as nixpkgs' makeWrapper spells it.
install "$switch" bin/.switch-to-configuration-wrapped
cat >bin/switch-to-configuration <<WRAPPER
#! $programs/bin/bash -e
export OUT='$out'
export TOPLEVEL='$out'
export DISTRO_ID='nixos'
export INSTALL_BOOTLOADER='$installBootloader'
export PRE_SWITCH_CHECK='$preSwitchCheck'
export SYSTEMD='$systemd'
exec -a "\$0" "$out/bin/.switch-to-configuration-wrapped"  "\$@"
WRAPPER
chmod +x init activate bin/switch-to-configuration
