# shellcheck shell=sh
# shellcheck disable=SC2034,SC2154 # a fragment; a test checks the joined scripts in full
# What a supervisor holds while it works: its record, locks, tools and GC roots.

record() {
	printf '%s\n' "$*" >>"$job/status"
}

# outside runs a program without our locks, which a daemon that it starts would hold for ever.
outside() {
	"$@" </dev/null 6>&- 7>&- 8>&- 9>&-
}

limited() {
	outside timeout -s KILL "$activation_seconds" "$@"
}

# finish RESULT [CAUSE] ends the job. Exiting releases the locks, which wakes whoever follows it.
finish() {
	drop_contents
	if [ -n "$rooted" ]; then rm -rf "$roots"; fi
	record cause "${2-}"
	record result "$1"
	exec 9>&-
	exit 0
}

drop_contents() {
	set +f
	set -- "$job"/file-*
	set -f
	if [ -e "$1" ]; then rm -f "$@"; fi
}

# forget_old_jobs keeps ten, for deployers that lost their link. IDs start with the time.
forget_old_jobs() {
	set +f
	set -- "$run"/jobs/*
	set -f
	while [ $# -gt 10 ]; do
		[ "$1" = "$job" ] || rm -rf "$1"
		shift
	done
}

# pin_tools puts the folders that PATH leads to now in front of it, so that switching
# /run/current-system cannot take our tools away, and lists their store paths in tools.
pin_tools() {
	pinned='' tools=''
	IFS=:
	for folder in $PATH; do
		resolve "$folder"
		pinned=$pinned${resolved:+$resolved:}
		case $resolved in /nix/store/*)
			resolved=${resolved#/nix/store/}
			tools="$tools /nix/store/${resolved%%/*}"
			;;
		esac
	done
	unset IFS
	PATH=$pinned$PATH
}

add_roots() {
	rooted=1 paths=''
	for path in $system $old_running $tools; do
		listed "$path" "$paths" || paths="$paths $path"
	done
	[ ! -d "$roots" ] || rm -rf "$roots"
	mkdir -p "$roots" || return
	# NixOS has such a link too, but a system activated with "test" must not depend on that.
	[ -L "${roots%/*}/running" ] || ln -s /run/current-system "${roots%/*}/running"
	# shellcheck disable=SC2086 # store paths hold no white space
	[ -z "$paths" ] || ln -s $paths "$roots/"
}
