# shellcheck shell=sh
# shellcheck disable=SC2034,SC2154 # a fragment; a test checks the joined scripts in full
# Reports are lines of "key value", closed by "end". report.go reads them.

# prefix KEY gives each line of its input that key.
prefix() {
	while IFS= read -r line || [ -n "$line" ]; do
		printf '%s %s\n' "$1" "$line"
	done
}

# same_part NAME SYSTEM succeeds if SYSTEM has the same NAME as the booted system.
same_part() {
	set -- "/run/booted-system/$1" "$2/$1"
	if same_file "$1" "$2"; then return 0; fi
	if [ ! -e "$1" ] && [ ! -e "$2" ]; then return 0; fi
	if [ -L "$1" ] || [ -L "$2" ]; then return 1; fi
	if [ -d "$1" ] && [ -d "$2" ]; then return 0; fi
	[ -f "$1" ] && [ -f "$2" ] && [ "$(sha256sum <"$1")" = "$(sha256sum <"$2")" ]
}

# report_system KEY LINK names the system behind LINK, and says if only a reboot brings all of it into use.
report_system() {
	resolve "$2"
	[ -n "$resolved" ] || return 0
	echo "$1 $resolved"
	[ -d /run/booted-system ] || return 0
	for part in kernel initrd kernel-modules kernel-params; do
		if ! same_part "$part" "$resolved"; then
			echo "$1-needs-reboot"
			break
		fi
	done
}

report_host() {
	# The lock is read first: a job that starts later changes last-job, and so voids this report.
	read_last_job
	echo "last-job $last_job"
	if [ -e "$run/lock" ] && ! flock -n -s "$run/lock" true; then
		echo busy
	elif [ -e "$journal" ]; then
		echo interrupted
	fi
	if [ -f "$run/unproven" ]; then prefix unproven <"$run/unproven"; fi
	prefix boot-id </proc/sys/kernel/random/boot_id
	report_system running /run/current-system
	report_system boot "$profile"
	if [ -L "$profile" ]; then echo "generation-link $(readlink "$profile")"; fi
	list_generations
	echo "generations$generations"
}

# report_job JOB STAGE waits until the supervisor has left STAGE, "activating" or
# "running". The supervisor holds a lock of that name, so its death ends the wait too.
report_job() {
	(umask 077 && mkdir -p "$1") || exit
	exec 4>>"$1/$2"
	until timeout 1 flock -s 4; do
		echo waiting || exit
	done
	# A supervisor that starts after this line finds the status written, and does nothing.
	[ -s "$1/status" ] || echo "result unstarted" >"$1/status"
	exec 4>&-

	clock
	echo "now $now"
	cat "$1/status"
	if [ -s "$1/log" ]; then tail -c 16384 "$1/log" | prefix output; fi
	if [ -s "$1/rollback-log" ]; then tail -c 16384 "$1/rollback-log" | prefix rollback-output; fi
	report_host
	echo end
}
