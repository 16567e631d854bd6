#!/bin/sh
# Stand-in for kexec/run of nixos-images' installer. It carries over what the real one does, and loses the rest.
# The files travel in an archive that is added to the initrd; the installer's init puts them in place.
set -eu
here=$(dirname "$(readlink -f "$0")")

extra_flags=''
if [ "${1-}" = --kexec-extra-flags ]; then extra_flags=$2; fi

# Prints the keys of a user. Those in the home folder lose their options, such as cloud-init's forced command.
keys_of() {
  home=$(getent passwd "$1" | cut -d : -f 6)
  cat "$home/.ssh/authorized_keys" "$home/.ssh/authorized_keys2" 2>/dev/null | grep -Eo '(ssh|ecdsa|sk)-[^ ]* .*' || true
  cat "/etc/ssh/authorized_keys.d/$1" 2>/dev/null || true
}

# Usage: routes_of INTERFACE FAMILY
# Prints the routes of the main table that were set by hand. Metrics are dropped.
routes_of() {
  "$here/ip" "$2" -oneline route show dev "$1" | grep -Ev 'proto (dhcp|kernel|ra)( |$)' | while read -r to rest; do
    echo '[Route]'
    [ "$to" = default ] || echo "Destination=$to"
    echo "$rest" | sed -nE 's/.*via (inet6 )?([^ ]+).*/Gateway=\2/p'
    case $rest in *onlink*) echo GatewayOnLink=yes ;; esac
  done
}

# Prints networkd's file for an interface: DHCP, whether or not it was on, and the static addresses and routes.
network_of() {
  printf '[Match]\nMACAddress=%s\n[Network]\nDHCP=yes\nIPv6AcceptRA=yes\n' "$(cat "/sys/class/net/$1/address")"
  "$here/ip" -oneline address show dev "$1" permanent | grep -v 'scope link' | while read -r _ _ _ address _; do
    echo "Address=$address"
  done
  routes_of "$1" -4
  routes_of "$1" -6
}

staging=$(mktemp -d "$here/staging.XXXXXX")
trap 'rm -rf "$staging"' EXIT
cd "$staging"
mkdir -p carried/ssh carried/network

for user in root ${DOAS_USER:-${SUDO_USER-}}; do keys_of "$user"; done >carried/authorized_keys
cp -p /etc/ssh/ssh_host_* carried/ssh
cp /etc/machine-id carried
for path in /sys/class/net/*/address; do
  interface=$(basename "${path%/*}")
  [ "$interface" = lo ] || network_of "$interface" >"carried/network/00-$interface.network"
done
find carried | cpio -o -H newc >archive
gzip <archive >>"$here/initrd"

# shellcheck disable=SC2086 # one word for each flag
"$here/kexec" --load "$here/bzImage" --initrd "$here/initrd" --kexec-syscall-auto --no-checks $extra_flags \
  --command-line '@parameters@'

# The script ends first, so that its caller sees it succeed. Nothing is stopped or unmounted before the jump.
echo "The stand-in installer starts in 6 seconds."
nohup sh -c "sleep 6 && '$here/kexec' --exec $extra_flags" >/dev/kmsg 2>&1 &
