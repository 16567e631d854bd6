# shellcheck shell=dash
# Runs a user's command, such as one try of a health check.
#
# Arguments: SECONDS COMMAND

timeout -s KILL "$1" /bin/sh -c "$2" </dev/null >&2 &
wait $!
code=$?
# What the command left in the background would keep the session open. timeout leads its process group.
kill -KILL -$! 2>/dev/null
exit $code
