#!/bin/sh
# Usage: run-container.sh ROOT NAME
# Runs the container in ROOT through its reboots, until it ends. It expects mount and network
# namespaces of its own; systemd-nspawn adds the others.
set -eu
root=$1
name=$2

# systemd-nspawn keeps state here, and none of it belongs on the machine.
mount -t tmpfs tmpfs /run
busybox ip link set lo up

# A container takes over the cgroup that it starts in, so each gets a new one below ours.
unified=/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)
if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
  set -- "$unified/$name"
else
  set -- "/sys/fs/cgroup/systemd$(sed -n 's/^[0-9]*:name=systemd://p' /proc/self/cgroup)/$name"
  [ ! -d /sys/fs/cgroup/unified ] || set -- "$@" "/sys/fs/cgroup/unified${unified#/sys/fs/cgroup}/$name"
fi
mkdir "$@"
trap 'find "$@" -depth -type d -exec rmdir {} +' EXIT

# The distribution's own choice of units is hidden: a host runs only what its system asks for.
hide=--tmpfs=/usr/lib/systemd/system-generators
for wants in /usr/lib/systemd/system/*.target.wants; do hide="$hide --tmpfs=$wants"; done

# Without cgroup v2, systemd in a container does not hear that a unit's last process has ended.
export SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1

rebooted=133
status=$rebooted
while [ $status = $rebooted ]; do
  status=0
  (
    for cgroup; do echo 0 >"$cgroup/cgroup.procs"; done
    # shellcheck disable=SC2086 # one word for each folder
    exec systemd-nspawn --quiet --directory="$root" --machine="$name" --register=no --keep-unit \
      --console=pipe --link-journal=no --resolv-conf=off --timezone=off --bind-ro=/usr $hide /bin/sh /boot/loader
  ) &
  # systemd-nspawn takes its container down at this signal.
  trap 'kill -TERM $!; wait $!; exit 0' TERM
  echo $! >"$root.pid"
  wait $! || status=$?
done
