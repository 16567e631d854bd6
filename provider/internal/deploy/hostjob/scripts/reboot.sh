# shellcheck shell=dash source-path=SCRIPTDIR
# Restarts the host, but not in the middle of a job.
#
# Arguments: ID, which lets a request be repeated without a second restart.

. ./common.sh

umask 077
mkdir -p "$RUN_DIR" || exit
[ ! -e "$RUN_DIR/reboot-$1" ] || exit 0
: >"$RUN_DIR/reboot-$1"
exec 9>>"$RUN_DIR/lock"
flock 9 || exit
umask 022
restart_host </dev/null >&2 9>&-
