# shellcheck shell=dash source-path=SCRIPTDIR disable=SC2154 # common.sh sets $jobs
# Usage: job FOLDER ROOT OUTPUT [DERIVATION!NAME]
# Builds OUTPUT, and then keeps its GC root and its log until it is ended, or nobody has asked for a day.
# Without a derivation, OUTPUT is valid and has its root already. The job leads a process group of its own.
folder=$1
root=$2
output=$3
target=${4-}

lifetime=$((24 * 60 * 60))
max_log_bytes=$((4 * 1024 * 1024))
# In an installer /tmp is in memory, so a build for the new disk works on that disk.
work=$root/nix/var/cloudless-build-${folder##*.}

build() {
	set -- --realise "$target" --add-root "$folder/result" --log-format bar-with-logs
	if [ -n "$root" ]; then
		mkdir -p "$work" || return
		export TMPDIR="$work"
		# What the installer holds need not be downloaded again.
		set -- "$@" --option extra-substituters 'auto?trusted=1'
	elif has_daemon; then
		# Root could do without the daemon, but only that has the host's proxy settings and limits for builds.
		export NIX_REMOTE=daemon
	fi
	use_store "$root"
	nix-store "$@" >/dev/null && nix-store --check-validity "$output"
}

has_daemon() {
	[ -S /nix/var/nix/daemon-socket/socket ] &&
		NIX_REMOTE=daemon nix-store --check-validity "${target%!*}" 2>/dev/null
}

build_and_record() {
	# TERM goes to the whole group. This shell stays until Nix has stopped its builders.
	stopped=no
	trap 'stopped=yes' TERM
	build >>"$folder/log" 2>&1 8>&- 9>&-
	status=$?
	rm -rf "$work"
	if [ $stopped = no ]; then echo $status >"$folder/status"; fi
}

# /run is in memory. A hole frees the start of the log, and leaves the offsets that followers use as they are.
trim_log() {
	excess=$(($(stat -c %s "$folder/log") - max_log_bytes))
	if [ $excess -gt 0 ]; then fallocate --punch-hole --length $excess "$folder/log"; fi
}

clean_up() {
	trap '' TERM
	kill -TERM 0
	wait 2>/dev/null
	flock "$jobs/lock" rm -rf "$folder"
}

cd / || exit
exec 8>"$folder/building" 9>"$folder/alive"
flock 8 && flock 9 || exit
trap clean_up EXIT
trap 'exit 0' TERM
echo $$ >"$folder/pid"
if [ -n "$target" ]; then
	build_and_record &
else
	echo 0 >"$folder/status"
fi
exec 8>&-
echo 1<>"$folder/ready"

while [ $(($(date +%s) - $(stat -c %Y "$folder/seen"))) -lt $lifetime ]; do
	pause=1
	if [ -s "$folder/status" ]; then pause=60; fi
	trim_log
	# A shell runs its traps during wait, but not during a command in the foreground.
	sleep $pause &
	wait $!
done
