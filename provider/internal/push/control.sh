#!/bin/sh
# Answers the deployer's questions about the store. Every path that it asks about
# is safe from garbage collection for as long as this runs.
#
# Instructions, one a line:
#   ask BYTES   that many bytes follow for nix-store --serve
#   list        name the paths of the running system, one a line, up to an empty line
#   watch ID... the deployer is alive, and these are its running imports
#   stop ID...  end sessions that an earlier connection left behind
#   end
#
# The first request may come as an argument, in base 64, which is a round trip sooner than any input.
# For the same reason, a last argument of "true" asks for a list before that request's answer.
idle_timeout=$1
keep_paths_for=$2
first_request=$3
list_at_once=$4

stop() {
	for id; do
		if [ "$(identify "${id%:*}")" = "$id" ]; then kill -TERM "-${id%:*}"; fi
	done 2>/dev/null
}

# This writes past nix-store --serve, which must have no request to answer meanwhile.
list_running() {
	case $running in
	/nix/store/*) nix-store --query --requisites "$running" 2>/dev/null ;;
	esac
	echo
} </dev/null >&4

# shellcheck disable=SC2016,SC2086 # the inner shell expands its own line; IDs are split on purpose
read_instructions() {
	imports=
	if [ "$list_at_once" = true ]; then list_running; fi
	printf %s "$first_request" | base64 -d
	# GNU's timeout must be told to stay in our group; BusyBox's always does.
	in_group=--foreground
	timeout $in_group 60 true 2>/dev/null || in_group=
	while line=$(timeout $in_group "$idle_timeout" /bin/sh -c 'read -r line && echo "$line"'); do
		case $line in
		ask*) copy_bytes "${line#ask }" ;;
		list) list_running ;;
		watch*) imports=${line#watch} ;;
		stop*) stop ${line#stop} ;;
		*) return ;;
		esac
	done
	# The deployer is gone. sshd may not notice for hours, during which an import
	# would hold its path's lock. The paths stay a while, in case the deployer returns.
	stop $imports
	sleep "$keep_paths_for"
}

if ! command -v nix-store >/dev/null; then
	echo "nix-store is not on PATH, nor in the places where Nix installs it" >&2
	exit 127
fi
zstd=no
if command -v zstd >/dev/null; then zstd=yes; fi
running=$(readlink -f "$STORE_ROOT/run/current-system")
echo "$(identify $$) $zstd $(describe_disk /nix/store) $running"
exec 4>&1
read_instructions | serve
