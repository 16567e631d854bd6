#!/bin/sh
# Stand-in for systemctl. A unit is a script in /run/current-system/etc/units.
# Each start and stop is recorded in /var/log/units.log.
set -u
state=/run/units
mkdir -p $state

verb='' names='' quiet=''
for word; do
  case $word in
  --failed | --state=failed) verb=list-units ;;
  -q | --quiet) quiet=1 ;;
  -*) ;;
  list-units) verb=list-units ;;
  *.*) names="$names $word" ;;
  *) if [ -z "$verb" ]; then verb=$word; else names="$names $word.service"; fi ;;
  esac
done

condition() {
  if [ -e "$state/$1.failed" ]; then
    echo failed
  elif [ -e "$state/$1.done" ] || { [ -s "$state/$1.pid" ] && kill -0 "$(cat "$state/$1.pid")" 2>/dev/null; }; then
    echo active
  else
    echo inactive
  fi
}

start() {
  script=/run/current-system/etc/units/$1
  [ -e "$script" ] || { echo "Failed to start $1: Unit $1 not found." >&2 && return 5; }
  [ "$(condition "$1")" != active ] || return 0
  rm -f "$state/$1.failed"
  echo "start $1" >>/var/log/units.log
  if [ "$(cat "/run/current-system/etc/unit-types/$1")" = simple ]; then
    # It counts as started at once, and as failed if it ever ends badly without having been stopped.
    # shellcheck disable=SC2016 # the inner shell expands these
    setsid /bin/sh -c 'trap "exit 0" TERM; "$1" || : >"$2"' unit "$script" "$state/$1.failed" \
      </dev/null >>"/var/log/$1.log" 2>&1 &
    echo $! >"$state/$1.pid"
  elif "$script" </dev/null >>"/var/log/$1.log" 2>&1; then
    : >"$state/$1.done"
  else
    : >"$state/$1.failed"
    echo "Job for $1 failed because the control process exited with error code." >&2
    return 1
  fi
}

stop() {
  [ "$(condition "$1")" = active ] || return 0
  echo "stop $1" >>/var/log/units.log
  rm -f "$state/$1.done"
  if [ -s "$state/$1.pid" ]; then
    pid=$(cat "$state/$1.pid")
    kill -TERM "-$pid" 2>/dev/null || kill "$pid"
    while kill -0 "$pid" 2>/dev/null; do sleep 0.01; done
    rm "$state/$1.pid"
  fi
}

is() {
  [ -n "$quiet" ] || condition "$2"
  [ "$(condition "$2")" = "$1" ]
}

case $verb in
reboot) exec /sandbox/bin/reboot ;;
daemon-reload) exit 0 ;;
reset-failed) [ -n "$names" ] || rm -f $state/*.failed ;;
list-units)
  for marker in "$state"/*.failed; do
    unit=${marker##*/}
    if [ -e "$marker" ]; then echo "${unit%.failed} loaded failed failed"; fi
  done
  exit 0
  ;;
start | stop | restart | reload-or-restart | try-restart | try-reload-or-restart | is-active | is-failed) ;;
*) echo "The stand-in for systemctl lacks the command '$verb'." >&2 && exit 1 ;;
esac

status=0
for unit in $names; do
  case $verb in
  start) start "$unit" ;;
  stop) stop "$unit" ;;
  restart | reload-or-restart) stop "$unit" && start "$unit" ;;
  try-*) [ "$(condition "$unit")" != active ] || { stop "$unit" && start "$unit"; } ;;
  reset-failed) rm -f "$state/$unit.failed" ;;
  is-active) is active "$unit" || (exit 3) ;;
  is-failed) is failed "$unit" ;;
  esac || status=$?
done
exit $status
