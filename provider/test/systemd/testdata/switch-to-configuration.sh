#!/bin/sh
# Stand-in for NixOS's switch-to-configuration, with its order of steps, its messages and its statuses.
# Each call is recorded in /var/log/switch.log, with the cgroup that it ran in.
set -u
PATH=/usr/sbin:/usr/bin
action=$1
system=$(dirname "$(dirname "$(readlink -f "$0")")")
units=$system/etc/systemd/system

fail() {
  echo "$2" >&2
  exit "$1"
}

mkdir -p /run/nixos
exec 9>>/run/nixos/switch-to-configuration.lock
flock -n 9 || fail 11 "Could not acquire lock"
echo "$action $system $(sed -n 's|^0::.*/||p' /proc/self/cgroup)" >>/var/log/switch.log

case $action in
switch | boot)
  if [ -e "$system/bin/install-bootloader" ]; then
    "$system/bin/install-bootloader" "$system" 9>&- || fail 1 "Failed to install bootloader"
  else
    ln -sfn "$system" /boot/default
  fi
  ;;
esac
case $action in
switch | test) ;;
*) exit 0 ;;
esac

systemctl is-active --quiet dbus.socket || fail 1 "Error: Failed to open dbus connection"

# NixOS queues all starts at once. Here they go one by one, so the one that can end in emergency mode is last.
targets=$(systemctl list-units --type=target --state=active --plain --no-legend | grep -Eo '^(local-fs|multi-user)\.target' | sort -r)
stop='' restart='' start=''
for file in /etc/systemd/system/*.service; do
  unit=${file##*/}
  if cmp -s "$file" "$units/$unit"; then continue; fi
  case $(systemctl is-active "$unit") in
  active | activating) ;;
  *) continue ;;
  esac
  if [ ! -e "$units/$unit" ]; then
    stop="$stop $unit"
  elif grep -qx X-StopIfChanged=false "$units/$unit"; then
    restart="$restart $unit"
  else
    stop="$stop $unit" start="$start $unit"
  fi
done

status=0
# Usage: jobs_of VERB UNIT...
jobs_of() {
  verb=$1
  shift
  for unit; do
    systemctl "$verb" "$unit" 2>/dev/null || { echo "Failed to $verb $unit" >&2 && status=4; }
  done
}

# shellcheck disable=SC2086 # one word for each unit
{
  jobs_of stop $stop
  echo "activating the configuration..." >&2
  "$system/activate" 9>&- || { echo "Failed to run activate script" >&2 && status=2; }
  systemctl reset-failed
  systemctl daemon-reload
  jobs_of restart sysinit-reactivation.target $restart
  jobs_of start $start $targets
}

# NixOS waits for the bus to fall quiet. A test that needs a unit to get somewhere first says so here.
[ ! -e "$system/etc/settle" ] || sh "$system/etc/settle"

failed=$(systemctl list-units --state=failed,auto-restart --plain --no-legend | cut -d ' ' -f 1 | xargs)
[ -n "$failed" ] || exit $status
echo "warning: the following units failed: $(echo "$failed" | sed 's/ /, /g')" >&2
# shellcheck disable=SC2086 # one word for each unit
systemctl status --no-pager --full $failed
exit 4
