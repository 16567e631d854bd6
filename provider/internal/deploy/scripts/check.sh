# shellcheck shell=sh
# Runs one try of a health check. Arguments: SECONDS COMMAND

exec timeout -s KILL "$1" /bin/sh -c "$2" </dev/null >&2
