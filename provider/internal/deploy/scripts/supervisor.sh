# shellcheck shell=sh
# shellcheck disable=SC2034,SC2154 # a fragment; a test checks the joined scripts in full
# Carries out one job, detached from the connection that brought it: place the
# files, activate with "test", wait for a confirmation, and only then touch the
# profile and the boot loader. Any other turn of events restores what was there.
#
# Arguments: JOB, the job's folder; then "owners" when run by the unit of owners.sh.

job=$1
id=${job##*/}
roots=/nix/var/nix/gcroots/cloudless/job

# job.go writes these to the settings file. An empty flag is off.
system='' specialisation='' platforms='' expected_job=''
activate='' install='' rollback='' await='' owners_may_wait=''
activation_seconds=0 confirm_seconds=0 keep_generations=0
restart_units='' ignore_failed_units=''
# shellcheck disable=SC1091 # made for each job
. "$job/settings"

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

# check_system repeats what the deployer can only check when it holds the system itself.
check_system() {
	[ -d "$system" ] || finish refused missing
	resolve_target "$system" "$specialisation"
	target=$resolved
	record target "$target"
	[ -n "$target" ] || finish refused specialisation
	if [ ! -f "$system/nixos-version" ] || [ ! -x "$target/bin/switch-to-configuration" ]; then
		finish refused not-a-system
	fi
	platform=
	if [ -f "$system/system" ]; then read -r platform <"$system/system"; fi
	if [ -n "$platform" ] && ! listed "$platform" "$platforms"; then
		record platform "$platform"
		finish refused platform
	fi
}

switch_to_target() {
	clock
	began=$now
	limited "$target/bin/switch-to-configuration" test
	code=$?
	clock
	read_activation "$job/log"
}

# activate_target fails with cause set. Failed units are left to judge_units.
activate_target() {
	switched=1
	echo "$target" >"$run/unproven"
	if owners_pending; then
		watch_owners
		switch_to_target
		stop_watching_owners
		if owners_pending && give_owners 2>/dev/null; then late_owners=1; fi
		# A service may have failed only because it started before its secret changed hands.
		if [ $code = 4 ] && ! owners_pending; then
			late_owners=
			: >"$job/log"
			switch_to_target
		fi
	else
		switch_to_target
	fi
	record exit-code "$code"
	resolve /run/current-system
	if [ "$resolved" = "$old_running" ] && { [ -n "$unchanged" ] || [ $code = 100 ]; }; then switched=; fi
	if [ $code = 4 ] && [ -z "$failed" ]; then failed=$(failing_units); fi

	if [ $code = 137 ] && [ $((now - began + 1)) -ge "$activation_seconds" ]; then
		cause=timeout
	elif [ $code != 0 ] && { [ $code != 4 ] || [ -n "$script_failed" ] || [ -z "$failed" ]; }; then
		cause=activation
		judge_units
	elif [ "$resolved" != "$target" ]; then
		cause=not-running
	else
		if [ $code = 0 ]; then failed=; fi
		return 0
	fi
	return 1
}

# try_out puts the new files and system to work, and fails with cause set.
try_out() {
	cause=files
	place_files || return
	drop_contents
	if [ -n "$activate$restart_units" ]; then failed_before=$(failing_units); fi
	before=$(invocations)
	if [ -n "$activate" ]; then activate_target || return; fi
	each_staged blank_unwanted_file || return
	if owners_pending; then
		cause=owner
		[ -n "$owners_may_wait" ] || give_owners || return
	fi
	restarted=1
	restart_dependants "$before"
	cause=units
	judge_units
}

await_confirmation() {
	clock
	record confirm-by $((now + confirm_seconds))
	exec 7>&-
	decision=$(timeout "$confirm_seconds" head -n 1 <&6 6>&- 8>&- 9>&-)
	case $decision in
	confirm) return 0 ;;
	reject) cause=rejected ;;
	locked-out) cause=rejected locked_out=1 ;;
	*) cause=unconfirmed locked_out=1 ;;
	esac
	return 1
}

# switch_back tries more than once: switch-to-configuration dies midway when its lock
# is taken or a user logs out at the wrong moment. Status 4 only reports on units.
switch_back() {
	for pause in 0 1 3; do
		if [ $pause != 0 ]; then
			sleep $pause
			if stranded; then break; fi
			# It cannot run without D-Bus, which a switch that failed may have left stopped.
			if has_systemd; then limited systemctl start dbus.socket; fi
		fi
		# Checks that guard the way forward must not bar the way back.
		limited env NIXOS_NO_CHECK=1 "$1/bin/switch-to-configuration" test
		code=$?
		case $code in 0 | 2 | 4 | 137) break ;; esac
	done
	record rollback-exit-code "$code"
	read_activation "$job/rollback-log"
}

# stranded succeeds in emergency mode, where neither sshd nor switch-to-configuration can run.
stranded() {
	has_systemd && [ "$(outside systemctl is-system-running)" = maintenance ]
}

go_back() {
	exec >>"$job/rollback-log" 2>&1
	undo_files || record files-uncertain
	before=$(invocations)
	started='' late_owners=''
	previous=${old_running:-$old_boot}
	if [ -n "$switched" ] && [ -n "$previous" ]; then
		switch_back "$previous"
		# The boot entry is still the old one.
		if stranded || { [ -n "$locked_out" ] && [ -n "$old_boot" ] && ! listed "$code" "0 2 4"; }; then
			record restarting
			outside restart_host
		fi
	fi
	if [ -n "$switched$restarted" ]; then restart_dependants "$before"; fi
	finish rolled-back "$cause"
}

give_up() {
	if [ -n "$rollback" ] || [ -z "$switched$restarted" ]; then go_back; fi
	keep_files
	finish left "$cause"
}

if [ "${2-}" = owners ]; then
	read -r PATH <"$job/path"
	export PATH
	give_owners
	exit
fi

rooted='' switched='' restarted='' late_owners='' locked_out='' failed='' started='' failed_before=''
umask 022
exec >>"$job/log" 2>&1 6<>"$job/decision" 7>>"$job/activating" 8>>"$job/running" 9>>"$run/lock"
flock 7 && flock 8 || exit
if [ -s "$job/status" ]; then
	drop_contents
	exit
fi
record started
echo 1<>"$job/ready"

# The job was drawn up from a report, which another job may have overtaken.
flock -n 9 || finish stale
read_last_job
[ "$last_job" = "$expected_job" ] || finish stale
echo "$id" >"$run/last-job"
if [ -e "$journal" ]; then
	undo_files || finish refused files
	finish stale
fi

pin_tools
printf '%s\n' "$PATH" >"$job/path"
resolve "$profile"
old_boot=$resolved
resolve /run/current-system
old_running=$resolved
record previous "${old_running:-$old_boot}"
if [ -n "$activate$install" ]; then
	if ! add_roots; then
		report_disks
		finish refused profile
	fi
	check_system
fi
forget_old_jobs

# A shutdown leaves no time for more, and needs no more: the boot entry is still the old one.
if [ -n "$rollback" ]; then trap 'undo_files; exit' TERM; fi
try_out || give_up
if [ -n "$await" ]; then await_confirmation || give_up; fi
trap - TERM

if [ -n "$install" ] && ! install_system; then
	report_disks
	restore_profile
	give_up
fi
keep_files || finish left files
if [ -n "$activate" ]; then : >"$run/unproven"; fi
finish kept
