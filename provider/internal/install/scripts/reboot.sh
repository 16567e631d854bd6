#!/bin/sh
# Runs as root in the installer, after step.sh. Boots the installed system.

# A ZFS pool that was not exported counts as another machine's, and the new system would not import it.
if [ -n "$(zpool list -H 2>/dev/null)" ]; then
  if mountpoint -q /mnt; then umount --recursive /mnt; fi
  swapoff --all
  zpool export -a
fi

# The pause lets this session report its end first.
setsid /bin/sh -c 'sleep 1; reboot' </dev/null >/dev/null 2>&1 9>&- &
