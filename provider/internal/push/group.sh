#!/bin/sh
# Runs a script, given with its arguments, as a process group that can be ended as one.
# A background job leads no group, so setsid does not fork and can be waited for.
script=$1
shift
exec 3<&0
setsid /bin/sh -c "$script" cloudless "$@" <&3 3<&- &
wait $!
