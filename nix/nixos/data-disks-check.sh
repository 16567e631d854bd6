#!/bin/sh
# Usage: data-disks-check.sh MOUNT_POINT...
# Runs before a switch, and stops one that would mount a data disk over files. A database would start again empty.
set -eu

status=0
for mount_point; do
  # Only the switch that brings the mount is checked. A stray file must not block every later one.
  if findmnt --fstab --mountpoint "$mount_point" >/dev/null || mountpoint --quiet "$mount_point"; then
    continue
  fi
  [ -d "$mount_point" ] || continue
  file=$(find "$mount_point/" -xdev -type f -print -quit)
  if [ -n "$file" ]; then
    echo "Mounting a data disk at $mount_point would hide the files there, such as $file." >&2
    echo "Stop what uses them, move them to the disk or elsewhere, and deploy again." >&2
    status=1
  fi
done
exit $status
