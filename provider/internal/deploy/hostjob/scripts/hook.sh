# shellcheck shell=dash
# Runs a user's hook, and kills it as soon as standard input ends. The deployer ends that input to stop a hook, so
# that a drain which was interrupted cannot finish after the hook that undoes it.
#
# Arguments: SECONDS SIZE [NAME=VALUE]...
# Input: the SIZE bytes of the command. It may hold a credential, and arguments show in ps and in the log of sudo.

limit=$1
size=$2
shift 2
CLOUDLESS_COMMAND=$(dd bs="$size" count=1 iflag=fullblock 2>/dev/null && echo .) || exit
# The dot has kept the shell from dropping final line breaks. A command that the link has cut short must not run.
CLOUDLESS_COMMAND=${CLOUDLESS_COMMAND%.}
[ "$(printf %s "$CLOUDLESS_COMMAND" | wc -c)" -eq "$size" ] || exit
export CLOUDLESS_COMMAND

exec 3<&0
# shellcheck disable=SC2016 # the inner shell expands it
env "$@" timeout -s KILL "$limit" /bin/sh -c 'eval "$CLOUDLESS_COMMAND"' </dev/null >&2 3<&- &
hook=$!
# timeout leads the hook's process group, but not yet in its first moment, so it is also named by itself.
{
	read -r _ <&3
	kill -KILL "$hook" "-$hook"
} >/dev/null 2>&1 &
watcher=$!
wait "$hook" 2>/dev/null
code=$?
# What the hook left in the background would keep the session open.
kill -KILL "$watcher" "-$hook" 2>/dev/null
exit $code
