#!/bin/sh
# Put before each script that changes the disk from the installer.
set -eu
umask 022

# A step goes on when the connection is lost. progress.sh waits for this lock, so steps never overlap.
exec 9>/run/cloudless-install.lock
flock 9

# Usage: logged NAME COMMAND...
# Runs a command with its output in a file, since a write to a lost connection would kill it halfway.
# The command does not get the lock, which a daemon that it starts would hold for ever.
logged() {
  log=/run/cloudless-$1.log
  shift
  "$@" </dev/null >"$log" 2>&1 9>&- && return
  status=$?
  tail -n 30 "$log" >&2
  exit $status
}
