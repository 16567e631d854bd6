#!/bin/sh
# Runs a script, given with its arguments, as a process group that can be ended as one.
script=$1
shift
exec setsid -w /bin/sh -c "$script" cloudless "$@"
