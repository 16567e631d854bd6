#!/bin/sh
# Runs a script, given with its arguments, as a process group that can be ended as one.
# A background job leads no group, so setsid does not fork and can be waited for.
# The first argument is the folder that holds the store to use, or empty for the host's own.
export STORE_ROOT="$1"
if [ -n "$STORE_ROOT" ]; then
	export NIX_REMOTE="local?root=$STORE_ROOT"
	mkdir -p "$STORE_ROOT/nix/store"
fi
script=$2
shift 2
exec 3<&0
setsid /bin/sh -c "$script" cloudless "$@" <&3 3<&- &
wait $!
