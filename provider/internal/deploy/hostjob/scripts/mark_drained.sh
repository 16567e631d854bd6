# shellcheck shell=dash
# Sets or removes the mark of a drained host. A reboot may follow at once, so the change is flushed to the disk.
#
# Arguments: DRAINED, which is empty to remove the mark.

set -e
umask 077
mkdir -p "$STATE_DIR"
if [ -n "$1" ]; then
	true >"$DRAINED_MARK"
else
	rm -f "$DRAINED_MARK"
fi
sync "$STATE_DIR"
