#!/bin/sh
# Usage: finish.sh SYSTEM [PATH OWNER GROUP]...
# Runs as root in the installer, after step.sh and owners.sh. Makes the system, which is in the store
# under /mnt, ready to boot, and gives secrets to their owners. Standard input has root's keys.
system=$1
shift
keys=$(cat)

mkdir -p /mnt/etc/ssh /mnt/root/.ssh /mnt/tmp
chmod 700 /mnt/root /mnt/root/.ssh
# The boot loader's installer needs a /tmp when the initrd has secrets.
chmod 1777 /mnt/tmp
(umask 077 && printf '%s\n' "$keys" >/mnt/root/.ssh/authorized_keys)

for file in /etc/ssh/ssh_host_*; do
  case $file in
  */ssh_host_cloudless_network_*)
    # By this name it yields to the system's own networks, and beats the one that gives every interface DHCP.
    install -D -m 644 "$file" "/mnt/etc/systemd/network/90-cloudless-${file##*_}.network"
    ;;
  */ssh_host_cloudless_*) ;;
  # A host key that came as a secret, or from the disk script, stays.
  *.pub) [ -e "/mnt$file" ] || install -m 644 "$file" "/mnt$file" ;;
  *) [ -e "/mnt$file" ] || install -m 600 "$file" "/mnt$file" ;;
  esac
done

logged install nixos-install --root /mnt --no-root-passwd --no-channel-copy --system "$system"
tail -n 100 /run/cloudless-install.log
# nixos-install succeeds even if activation fails, as it does when sops-nix cannot decrypt.
sed -n "s/^Activation script snippet '\(.*\)' failed.*/\1/p" /run/cloudless-install.log | while read -r snippet; do
  echo "cloudless warning: The step \"$snippet\" of the system's activation failed during the install." \
    "If it needs a key, give that in secrets. \`journalctl -b\` on the host shows how it went at the first boot."
done
while [ $# -gt 0 ]; do
  give_to_owner "$1" "$2" "$3"
  shift 3
done
sync
: >/run/cloudless-installed
