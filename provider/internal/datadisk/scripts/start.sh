#!/bin/sh
# Usage: start.sh LABEL...
# A system that booted before a disk had its file system has given up on the mount, and on the services that need it.
# This makes up for both. It prints each mount point at which the mount hides files.
set -eu
[ -d /run/systemd/system ] || exit 0

mounted_any=false
for label; do
  # There is no entry until a system that mounts the disk has been deployed.
  mount_point=$(findmnt --fstab --first-only --noheadings --output TARGET --source "/dev/disk/by-label/$label") ||
    continue
  if mountpoint --quiet "$mount_point" || findmnt --fstab --options +noauto --mountpoint "$mount_point" >/dev/null; then
    continue
  fi
  if [ -n "$(find "$mount_point/" -xdev -type f -print -quit 2>/dev/null)" ]; then
    echo "$mount_point"
  fi
  systemctl start "$(systemd-escape --path --suffix=mount "$mount_point")"
  # The folders that the boot made are under the mount now. As at boot, a rule that fails stops nothing.
  systemd-tmpfiles --create --prefix="$mount_point" >&2 || true
  mounted_any=true
done

# As in a NixOS switch, starting the boot's targets again starts whatever they want and is not running.
# Each must be named, since systemd looks no further than a target that is active. A few refuse a manual start.
if $mounted_any; then
  targets=$(systemctl list-dependencies --plain --full default.target | sed -n 's/^.* \([^ ]*\.target\)$/\1/p')
  # shellcheck disable=SC2086 # Names of units hold no spaces.
  systemctl start --no-block default.target $targets || true
fi
