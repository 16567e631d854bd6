#!/bin/sh
# Stand-in for a NixOS activation script: /etc, then the users, and /run/current-system last.
set -eu
PATH=/usr/sbin:/usr/bin
system=$(dirname "$(readlink -f "$0")")

ln -sfn "$system/etc/systemd/system" /etc/systemd/system
ln -sfn "$system/etc/systemd/user" /etc/systemd/user
ln -sfn "$system/etc/authorized_keys" /etc/authorized_keys
while read -r user; do
  id "$user" >/dev/null 2>&1 || useradd --system --user-group "$user"
done <"$system/etc/users"
ln -sfn "$system" /run/current-system
