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

await_confirmation() {
	await=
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
