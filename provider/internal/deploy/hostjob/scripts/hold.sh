# shellcheck shell=dash
# Sets or ends the host's hold. A reboot may follow at once, so the change is flushed to the disk.
#
# Arguments: SYSTEM, the system that was left, which is empty to end the hold.

set -e
umask 077
mkdir -p "$STATE_DIR"
if [ -n "$1" ]; then
	printf '%s\n' "$1" >"$HOLD.new"
	sync "$HOLD.new"
	mv -f "$HOLD.new" "$HOLD"
else
	rm -f "$HOLD"
fi
sync "$STATE_DIR"
