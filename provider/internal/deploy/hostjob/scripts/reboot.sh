# shellcheck shell=sh
# shellcheck disable=SC2034,SC2154 # a fragment; a test checks the joined scripts in full
# Restarts the host, but not in the middle of another deployment.
#
# Arguments: ID, which lets a request be repeated without a second restart.

umask 077
mkdir -p "$run" || exit
[ ! -e "$run/reboot-$1" ] || exit 0
: >"$run/reboot-$1"
exec 9>>"$run/lock"
flock 9 || exit
umask 022
restart_host </dev/null >&2 9>&-
