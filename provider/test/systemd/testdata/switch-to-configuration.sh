#!/bin/sh
# Stand-in for NixOS's switch-to-configuration, with its order of steps, its messages and its statuses.
# Each call is recorded in /var/log/switch.log, with the cgroup that it ran in.
#
# A system needs `activate` and etc/systemd/system. It may have etc/settle, and etc/systemd/user with services that
# each user's manager is to start. A system that really boots runs this through a wrapper as NixOS's, which sets
# TOPLEVEL, PRE_SWITCH_CHECK and INSTALL_BOOTLOADER.
set -u
PATH=/usr/sbin:/usr/bin
action=$1
system=$(dirname "$(dirname "$(readlink -f "$0")")")
units=$system/etc/systemd/system

fail() {
  echo "$2" >&2
  exit "$1"
}

# The real program's status after a fatal error is errno: 11 in both cases that were seen.
mkdir -p /run/nixos
exec 9>>/run/nixos/switch-to-configuration.lock
flock -n 9 || fail 11 "Could not acquire lock"
echo "$action $system $(sed -n 's|^0::.*/||p' /proc/self/cgroup)" >>/var/log/switch.log

if [ -n "${TOPLEVEL-}" ] && [ "${NIXOS_NO_CHECK-}" != 1 ]; then
  "$PRE_SWITCH_CHECK" "$TOPLEVEL" "$action" 9>&- || fail 1 "Pre-switch checks failed"
fi
case $action in
switch | boot)
  if [ -n "${TOPLEVEL-}" ]; then
    "$INSTALL_BOOTLOADER" "$TOPLEVEL" 9>&- || fail 1 "Failed to install bootloader"
  else
    ln -sfn "$system" /boot/default
  fi
  ;;
esac
if [ -n "${TOPLEVEL-}" ] && [ "${NIXOS_NO_SYNC-}" != 1 ]; then sync --file-system /nix/store; fi
case $action in
switch | test) ;;
*) exit 0 ;;
esac

systemctl is-active --quiet dbus.socket || fail 1 "Error: Failed to open dbus connection"

# NixOS queues all starts at once. Here they go one by one, so the one that can end in emergency mode is last.
targets=$(systemctl list-units --type=target --state=active --plain --no-legend |
  grep -Eo '^(local-fs|multi-user)\.target' | sort -r)

# What is to be started is noted in files, so that a second run finishes what a fatal error cut short.
stop=''
touch /run/nixos/start-list /run/nixos/restart-list
for file in /etc/systemd/system/*.service /etc/systemd/system/*.mount; do
  unit=${file##*/}
  if [ ! -e "$file" ] || cmp -s "$file" "$units/$unit"; then continue; fi
  case $(systemctl is-active "$unit") in
  active | activating) ;;
  *) continue ;;
  esac
  if [ ! -e "$units/$unit" ]; then
    stop="$stop $unit"
  elif grep -qx X-StopIfChanged=false "$units/$unit"; then
    echo "$unit" >>/run/nixos/restart-list
  else
    stop="$stop $unit"
    echo "$unit" >>/run/nixos/start-list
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

# Usage: announce TEXT UNIT...
announce() {
  text=$1
  shift
  [ $# = 0 ] || echo "$text: $(echo "$*" | sed 's/ /, /g')" >&2
}

active_services() {
  systemctl list-units --type=service --state=active --plain --no-legend | cut -d ' ' -f 1
}

# Usage: switch_user UID
switch_user() {
  set -- setpriv --reuid "$1" env XDG_RUNTIME_DIR="/run/user/$1" systemctl --user
  "$@" daemon-reload 2>/dev/null || { echo "Error: Failed to open dbus connection" >&2 && return 1; }
  user_status=0
  for file in "$system"/etc/systemd/user/*.service; do
    [ -e "$file" ] || continue
    "$@" start "${file##*/}" 2>/dev/null || { echo "Failed to start user unit ${file##*/}" >&2 && user_status=4; }
  done
  return $user_status
}

switch_users() {
  users=$(timeout 10 loginctl list-users --no-legend 2>/dev/null) ||
    fail 11 "Unable to list users with logind: Did not receive a reply."
  [ -d "$system/etc/systemd/user" ] || return 0
  for uid in $(echo "$users" | grep -o '^ *[0-9]*'); do
    name=$(id -un "$uid")
    echo "reloading user units for $name..." >&2
    switch_user "$uid" || { echo "warning: user activation for $name failed" >&2 && status=4; }
  done
}

# shellcheck disable=SC2046,SC2086 # one word for each unit
{
  active_before=$(active_services)
  announce "stopping the following units" $stop
  jobs_of stop $stop
  echo "activating the configuration..." >&2
  "$system/activate" 9>&- || { echo "Failed to run activate script" >&2 && status=2; }
  systemctl reset-failed
  systemctl daemon-reload
  # NixOS always has logind. A stand-in may do without.
  if systemctl is-active --quiet systemd-logind.service; then switch_users; fi
  echo "restarting sysinit-reactivation.target" >&2
  jobs_of restart sysinit-reactivation.target
  restart=$(sort -u /run/nixos/restart-list)
  announce "restarting the following units" $restart
  jobs_of restart $restart
  start=$(sort -u /run/nixos/start-list)
  announce "starting the following units" $start
  jobs_of start $start $targets
  rm /run/nixos/start-list /run/nixos/restart-list
  announce "the following new units were started" $(active_services | grep -vxF "$active_before")
}

# NixOS waits only until the bus has been quiet for 250 ms. A test that needs a unit to get somewhere first says so.
if [ -s "$system/etc/settle" ]; then sh "$system/etc/settle"; fi

failed=''
for unit in $(systemctl list-units --state=failed,auto-restart --plain --no-legend | cut -d ' ' -f 1); do
  # A service that waits to be restarted has failed only if its program did.
  if systemctl is-failed --quiet "$unit" || [ "$(systemctl show --property=ExecMainStatus --value "$unit")" != 0 ]; then
    failed="$failed $unit"
  fi
done
[ -n "$failed" ] || exit $status
# shellcheck disable=SC2086 # one word for each unit
{
  announce "warning: the following units failed" $failed
  systemctl status --no-pager --full $failed
}
exit 4
