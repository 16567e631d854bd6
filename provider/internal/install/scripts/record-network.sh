#!/bin/sh
# Runs as root on the stock system. Saves the networkd file of each interface for the first boot,
# because cloud-init on NixOS may fail on a configuration that worked here through netplan.
# The installer carries /etc/ssh/ssh_host_* over, and finish.sh takes the files from there.
set -eu
umask 077
record=/etc/ssh/ssh_host_cloudless_network_

# Prints a networkd file and its drop-ins without their [Match] sections.
settings() {
  for part in "$1" /run/systemd/network/"${1##*/}".d/*.conf /etc/systemd/network/"${1##*/}".d/*.conf; do
    [ -f "$part" ] || continue
    skipping=false
    while read -r line || [ -n "$line" ]; do
      case $line in
      "[Match]"*) skipping=true ;;
      "["*) skipping=false ;;
      esac
      $skipping || printf '%s\n' "$line"
    done <"$part"
  done
}

rm -f "$record"*
for interface in /sys/class/net/*; do
  [ -e "$interface/device" ] || continue
  file=$(sed -n 's/^NETWORK_FILE=//p' "/run/systemd/netif/links/$(cat "$interface/ifindex")" 2>/dev/null) || continue
  [ -f "$file" ] || continue
  address=$(cat "$interface/address")
  {
    echo "# The stock image's settings, kept by cloudless_nixos_install. A network of your own with an earlier name wins."
    # nixosModules.fluence drops the file when cloud-init reports another instance.
    echo "# instance-id: $(cat /var/lib/cloud/data/instance-id 2>/dev/null)"
    # An interface may have another name on NixOS.
    printf '[Match]\nPermanentMACAddress=%s\n\n' "$address"
    settings "$file"
  } >"$record$(echo "$address" | tr -d :)"
done

# These settings refer to virtual devices, which are not carried over. Part of such a network is worse than none.
if grep -qsE '^(Bond|Bridge|VLAN|VRF|MACVLAN|IPVLAN|VXLAN|Tunnel) *=' "$record"*; then rm -f "$record"*; fi
