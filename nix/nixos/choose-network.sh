#!/bin/sh
# Runs after cloud-init has written its network files, and before networkd reads them.
#
# An install keeps the stock image's files, which are known to work. cloud-init's would win by their
# names, and it leaves out routing rules and tables. So on the instance that was installed, its files go.
# On another instance the kept files are out of date, and they go instead. A new VM on this disk may
# keep the instance ID, so cloud-init's files also stay if the kept ones name no interface that is there.
set -eu
folder=/etc/systemd/network

set -- "$folder"/90-cloudless-*.network
[ -e "$1" ] || exit 0

installed_on=$(sed -n 's/^# instance-id: //p' "$1")
interfaces=$(sed -n 's/^PermanentMACAddress=//p' "$@")
running_on=$(cat /var/lib/cloud/data/instance-id 2>/dev/null) || true
# cloud-init makes this ID up when it finds no platform.
[ "$running_on" != iid-datasource-none ] || running_on=

if [ -n "$installed_on" ] && [ -n "$running_on" ] && [ "$installed_on" != "$running_on" ]; then
  rm "$@"
elif [ -n "$interfaces" ] && grep -qsxF "$interfaces" /sys/class/net/*/address; then
  rm -f "$folder"/10-cloud-init-*.network
fi
