# shellcheck shell=sh
# shellcheck disable=SC2034,SC2154 # a fragment; a test checks the joined scripts in full
# What every script of this folder starts with. They run as root under dash,
# bash or busybox sh, with coreutils, util-linux, nix-store and nix-env alone.

set -uf

run=/run/cloudless
state=/var/lib/cloudless
journal=$state/journal
profile=/nix/var/nix/profiles/system

# resolve LINK sets resolved to the folder behind LINK, or to nothing. It starts no process.
resolve() {
	resolved=
	if cd -P "$1" 2>/dev/null; then resolved=$PWD; fi
	cd / || exit
}

# resolve_target SYSTEM SPECIALISATION sets resolved to what /run/current-system should become.
resolve_target() {
	resolve "$1${2:+/specialisation/$2}"
}

# clock sets now to the seconds since boot, which no change of the date disturbs.
clock() {
	read -r now _ </proc/uptime
	now=${now%.*}
}

same_file() {
	# shellcheck disable=SC3013 # dash, bash and busybox have it, and so does POSIX since 2024
	[ "$1" -ef "$2" ]
}

has() {
	command -v "$1" >/dev/null 2>&1
}

has_systemd() {
	[ -d /run/systemd/system ]
}

restart_host() {
	if has reboot; then
		reboot
	elif has systemctl; then
		systemctl reboot
	else
		echo "the host has neither reboot nor systemctl" >&2
		return 127
	fi
}

# list_generations sets generations to the numbers of the system profile's generations.
list_generations() {
	generations=
	set +f
	for link in "$profile"-*-link; do
		[ -L "$link" ] || continue
		link=${link%-link}
		generations="$generations ${link##*-}"
	done
	set -f
}

# read_last_job sets last_job to the ID of the latest job that held the lock since boot.
read_last_job() {
	last_job=
	if [ -f "$run/last-job" ]; then read -r last_job <"$run/last-job"; fi
}
