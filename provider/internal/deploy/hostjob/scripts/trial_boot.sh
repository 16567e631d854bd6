# shellcheck shell=dash
# shellcheck disable=SC2034,SC2153,SC2154 # it shares the variables of supervisor.sh, which includes it
# A trial boot starts a new system once, while the old one, the fallback, stays the default. Its steps are:
#
#   1. A job with FALLBACK stages the files, arms the boot loader's entry and restarts the host.
#   2. The entry's kernel parameters turn a panic or a failed initrd into a restart, and bring two units with them.
#      One shows the staged files. The other is a timer, which restarts the host after BOOT_SECONDS.
#   3. A job with ARMED_BY takes the files over and waits for the deployer's decision, as any job does. If that is
#      a confirmation, it stops the timer and installs the system. If not, it restarts the host.
#   4. Any restart before then boots the fallback, where a third unit tidies up. So does the next job.
#
# The trial's folder in TRIAL_DIR exists from the first step to the last. It holds a copy of the first job's
# supervisor, which the units run with the folder as JOB. Each step adds to the first job's lasting record, so that
# its last cause tells how far the boot got.

readonly trial_roots=/nix/var/nix/gcroots/cloudless/trial
readonly timer_unit=cloudless-trial.service files_unit=cloudless-trial-files.service
# NixOS leaves this folder of units alone, and systemd reads it.
readonly tidy_unit=cloudless-trial-tidy.service lasting_units=/etc/systemd/system.control
# How long the timer's own restart may take before systemd forces one.
readonly shutdown_seconds=90

# note_trial KEY [VALUE]... adds a line to the lasting record of the job that armed the trial.
note_trial() {
	local line="$*"
	each_path append_line "$HISTORY_DIR/*-${trial##*/}"
}

append_line() {
	say "$line" >>"$1" && sync "$1"
}

read_trial_loader() {
	if [ -s "$trial/loader" ]; then read -r trial_loader boot_folder <"$trial/loader"; fi
}

# exit_restarting RESULT ends the job and restarts the host. It returns only if the host refuses.
exit_restarting() {
	trap - TERM
	record "$KEY_RESTARTING"
	record_end "$1"
	exec 7>&- 8>&-
	# The report needs a moment to reach the deployer.
	sleep 1
	restart_holding_lock
}

# restart_holding_lock keeps other jobs off a host that is going down.
restart_holding_lock() {
	unlocked restart_host </dev/null || return
	sleep 900
	exit 1
}

# ---- Step 1: arming ----

# credential_parameter NAME LINE... prints the kernel parameter that hands systemd a unit's text.
credential_parameter() {
	local name="$1"
	shift
	printf ' systemd.set_credential_binary=%s:%s' "$name" "$(printf '%s\n' "[Unit]" "$@" | base64 -w 0)"
}

# unit_parameters NAME LINE... prints the kernel parameters that define a unit and start it.
unit_parameters() {
	local name="$1"
	shift
	credential_parameter "systemd.extra-unit.$name" DefaultDependencies=no "$@"
	printf ' systemd.wants=%s' "$name"
}

# trial_parameters prints what the trial adds to the kernel's command line. That has 2,048 bytes, of which the system
# may take PARAMETER_BYTES and the boot loader about 200. The parameters stay after the trial, when the units must do
# no harm without the trial's folder.
trial_parameters() {
	printf ' panic=5 boot.panic_on_fail cloudless.trial=%s' "$id"
	unit_parameters $timer_unit "ConditionPathExists=$trial" IgnoreOnIsolate=yes FailureAction=reboot-force \
		"[Service]" "RuntimeMaxSec=$((BOOT_SECONDS + shutdown_seconds))" "ExecStart=/bin/sh $trial/timer"
	# userborn.service has the name systemd-sysusers.service too.
	[ -z "$entries" ] || unit_parameters $files_unit Before=sysinit.target \
		"After=local-fs.target systemd-sysusers.service" \
		"[Service]" Type=oneshot RemainAfterExit=yes "ExecStart=-/bin/sh $trial/hand-out"
	# The timer starts only after the initrd. In NixOS's systemd initrd, the services with this prefix wait for the
	# root and run the activation, and have no limit of their own.
	credential_parameter systemd.unit-dropin.initrd-.service "JobTimeoutSec=$BOOT_SECONDS" JobTimeoutAction=reboot-force
}

link_into_trial_system() {
	case ${1##*/}:$trial_loader in
	# Specialisations would add a level to the menu of GRUB.
	kernel-params:* | specialisation:GRUB) ;;
	# NixOS's initrd reads these to mount /etc as an overlay. It does so outside the root, where links lead nowhere.
	nixos-version:* | boot.json:*) cp "$1" "$folder/" || verdict=1 ;;
	*) ln -s "$1" "$folder/" || verdict=1 ;;
	esac
}

# wrap_init NAME makes a program that starts the activation show the files first, since that may read them.
wrap_init() {
	local shell
	[ -e "$target/$1" ] || return 0
	shell=$(readlink -f /bin/sh)
	rm "$folder/$1" &&
		printf '%s\n' "#!$shell" "$shell $trial/supervisor $trial show_files_at_boot" "exec $target/$1 \"\$@\"" >"$folder/$1" &&
		chmod +x "$folder/$1"
}

# make_trial_system prints the store path of a folder of links to the new system, with the trial's parameters. NixOS's
# systemd initrd finds a system only directly in the store.
make_trial_system() {
	local folder="$job/cloudless-trial" verdict=0
	mkdir "$folder" || return
	each_path link_into_trial_system "$target/*"
	[ $verdict = 0 ] || return
	printf '%s%s' "$(cat "$target/kernel-params")" "$(trial_parameters)" >"$folder/kernel-params" || return
	# A system whose init is systemd itself, with no prepare-root, has no activation script.
	if [ -n "$entries" ] && { [ -e "$target/prepare-root" ] || [ "$(head -c 2 "$target/init")" = '#!' ]; }; then
		wrap_init init && wrap_init prepare-root || return
	fi
	unlocked nix-store --add "$folder"
}

open_trial_folder() {
	local name
	trial=$TRIAL_DIR/$id
	(umask 077 && mkdir -p "$trial") && mkdir -p "$trial_roots" || return
	ln -sfn "$SYSTEM" "$trial_roots/system" || return
	for name in $tools; do
		ln -sfn "$name" "$trial_roots/${name##*/}" || return
	done
	for name in supervisor owners folders; do
		if [ -e "$job/$name" ]; then cp "$job/$name" "$trial/" || return; fi
	done
	# These two keep the units on the kernel's command line short.
	echo "exec /bin/sh $trial/supervisor $trial time_trial_boot" >"$trial/timer" &&
		echo "exec /bin/sh $trial/supervisor $trial hand_out_files" >"$trial/hand-out" &&
		echo "$trial_loader $boot_folder" >"$trial/loader" &&
		printf '%s\n' "$PATH" >"$trial/path" &&
		printf '%s\n' "$failed_before" >"$trial/failed-before"
}

add_tidy_unit() {
	mkdir -p $lasting_units/multi-user.target.wants &&
		printf '%s\n' "[Unit]" \
			"Description=Tidy up after a trial boot of Cloudless" \
			"ConditionPathExists=$trial" \
			"ConditionKernelCommandLine=!cloudless.trial=$id" \
			"[Service]" \
			"ExecStart=/bin/sh $trial/supervisor $trial tidy_after_restart" >$lasting_units/$tidy_unit &&
		ln -sfn ../$tidy_unit $lasting_units/multi-user.target.wants/$tidy_unit
}

# run_pre_switch_checks does what switch-to-configuration would before it wrote a boot entry.
run_pre_switch_checks() {
	local checks
	checks=$(switch_setting "$target" PRE_SWITCH_CHECK)
	if [ -z "$checks" ] || run_logged "$checks" "$target" boot; then return 0; fi
	record "$KEY_EXIT_CODE" "$exit_code"
	fail "$CAUSE_ACTIVATION"
}

# free_boot_partition drops the generations that a confirmation would drop, and fails if there are none.
free_boot_partition() {
	set_aside_generations $((KEEP_GENERATIONS - 1)) && [ -n "$(each_path echo "$roots/pruned/*")" ] || return
	echo "dropping old generations to make room"
	drop_trial_entry
	write_boot_entry "$FALLBACK" NIXOS_NO_CHECK=1
}

arm_trial_boot() {
	local generation system
	note_failed_before
	run_pre_switch_checks || return
	each_file stage_changed_file || fail "$CAUSE_FILES" || return

	old_link=$(readlink "$PROFILE")
	list_generations
	old_generations=$generations
	find_boot_folder
	open_trial_folder || fail "$CAUSE_PROFILE" || return
	# Where /etc is read-only or does not last, the next job tidies up.
	add_tidy_unit
	system=$(make_trial_system) || fail "$CAUSE_PROFILE" || return
	generation=$(generation_of "$FALLBACK") && ln -sfn "$generation" "$PROFILE" || fail "$CAUSE_PROFILE" || return

	write_trial_entry "$system" || { free_boot_partition && write_trial_entry "$system"; } ||
		fail "$CAUSE_TRIAL_ENTRY" || return
	menu_has_fallback || renew_fallback || fail "$CAUSE_TRIAL_ENTRY" || return
	# A hard reset from here on must find the files, the trial's folder and the menu.
	sync
	choose_trial_entry || fail "$CAUSE_TRIAL_ENTRY"
}

delete_if_new_generation() {
	local number="${1%-link}"
	listed "${number##*-}" "$old_generations" || rm -f "$1"
}

# boot_on_trial_and_exit restarts the host only if the deployer is still there to confirm what boots.
boot_on_trial_and_exit() {
	record "$KEY_PHASE" "$PHASE_ARMING"
	if arm_trial_boot && await_decision "$PHASE_ARMED" "$CONFIRM_SECONDS"; then
		# This cause stands unless the new system gets far enough to note another.
		cause=$CAUSE_BOOT_FAILED
		exit_restarting "$RESULT_BOOTING"
		cause=$CAUSE_NO_RESTART
	fi
	record_disks
	if [ -n "$trial" ]; then
		ln -sfn "$old_link" "$PROFILE"
		each_path delete_if_new_generation "$PROFILE-*-link"
		each_path bring_back_generation "$roots/pruned/*"
		remove_trial_entry || incomplete=1
		delete_trial_folder
	fi
	roll_back_and_exit
}

# ---- Step 2: what the new system runs while it boots ----

show_file_once() {
	if [ ! -e "$stage/new" ] || [ "$place" -ef "$stage/new" ] || [ -e "$stage/saved" ]; then return 0; fi
	show_file
}

show_files() {
	read_journal "$JOURNAL" && each_line "$entries" on_entry show_file_once visible
}

# show_files_at_boot runs before activation, when only the file systems that a boot needs are mounted. After NixOS's
# systemd initrd /dev is not among them, and a root in memory lacks even the folder. No command that writes to
# /dev/null would run there, and show_file would replace the fallback's files for want of a mount.
show_files_at_boot() {
	mkdir -p /dev
	show_files
	[ -c /dev/null ] || rm -f /dev/null
}

# hand_out_files runs when all file systems and users are there, and before services start.
hand_out_files() {
	show_files || return
	give_folders
	if owners_pending; then give_owners; fi
}

# boot_seconds_left never prints 0, which means no limit to timeout(1).
boot_seconds_left() {
	clock
	if [ "$now" -lt "$BOOT_SECONDS" ]; then echo $((BOOT_SECONDS - now)); else echo 1; fi
}

# has_network succeeds if the host has an IPv4 route or a global IPv6 address.
has_network() {
	local scope
	[ "$(wc -l </proc/net/route)" -le 1 ] || return 0
	[ -f /proc/net/if_inet6 ] || return
	while read -r _ _ _ scope _; do
		if [ "$scope" = 00 ]; then return 0; fi
	done </proc/net/if_inet6
	return 1
}

note_timeout() {
	local unit
	if has_network; then note_trial "$KEY_CAUSE" "$CAUSE_BOOT_TIMEOUT"; else note_trial "$KEY_CAUSE" "$CAUSE_BOOT_OFFLINE"; fi
	for unit in $(failing_units); do note_trial "$KEY_FAILED_UNIT" "$unit"; done
	for unit in $(pending_units); do note_trial "$KEY_PENDING_UNIT" "$unit"; done
}

# time_trial_boot is the timer. If it fails or hangs, systemd restarts the host in its place.
time_trial_boot() {
	trial=$job
	(umask 077 && mkdir -p "$RUN_DIR") || exit
	exec 8>>"$TRIAL_TIMER_LOCK" 9>>"$RUN_DIR/lock"
	flock 8
	note_trial "$KEY_CAUSE" "$CAUSE_BOOT_CRASHED"
	sleep "$(boot_seconds_left)"
	# A job that holds the host has the same deadline, and decides in our place.
	flock 9
	[ -d "$trial" ] || exit 0
	note_timeout
	recover "$JOURNAL"
	read_trial_loader
	choose_default_entry
	restart_holding_lock
}

# ---- Step 3: deciding ----

# await_end_of_boot fails unless the units that start at boot have started in time.
await_end_of_boot() {
	unlocked timeout "$(boot_seconds_left)" systemctl is-system-running --wait >/dev/null </dev/null
	if [ $? = 124 ]; then
		record_pending_units
		fail "$CAUSE_BOOT_TIMEOUT" || return
	fi
	check_units
}

# accept_trial_boot clears the way for install_system, whose run of the boot loader takes the entry off the menu.
accept_trial_boot() {
	ask systemctl stop $timer_unit
	read_trial_loader
	choose_default_entry
	drop_trial_entry
}

restart_into_fallback_and_exit() {
	record "$KEY_PHASE" "$PHASE_ROLLING_BACK"
	release_room
	each_line "$entries" on_entry undo_file hidden && close_journal "$JOURNAL"
	note_trial "$KEY_CAUSE" "$cause"
	read_trial_loader
	choose_default_entry
	exit_restarting "$RESULT_ROLLED_BACK"
	exit 1
}

# ---- Step 4: tidying ----

remove_trial_entry() {
	choose_default_entry
	drop_trial_entry
	write_entry_of_profile && sync_boot
}

delete_trial_folder() {
	rm -f $lasting_units/$tidy_unit $lasting_units/multi-user.target.wants/$tidy_unit
	rmdir $lasting_units/multi-user.target.wants $lasting_units 2>/dev/null
	rm -rf "$TRIAL_DIR" "$trial_roots"
}

# close_trial_boot notes how the trial has ended, and deletes its folder.
close_trial_boot() {
	if [ "$PROFILE" -ef "$trial_roots/system" ]; then
		note_trial "$KEY_CAUSE"
		note_trial "$KEY_RESULT" "$RESULT_KEPT"
	else
		note_trial "$KEY_RESULT" "$RESULT_ROLLED_BACK"
	fi
	delete_trial_folder
}

# tidy_trial_boot ends a trial that no job looks after. Its files have been recovered. A menu that cannot be written
# does not keep the trial open, since only a further deployment could mend its installer.
tidy_trial_boot() {
	read_trial_loader
	if ! remove_trial_entry; then
		say "$output" | last_lines | while IFS= read -r line; do note_trial "$KEY_ROLLBACK_OUTPUT" "$line"; done
	elif ! in_trial_boot; then
		note_trial "$KEY_RESTORED"
	fi
	if in_trial_boot && [ ! "$PROFILE" -ef "$trial_roots/system" ]; then readlink -f "$CURRENT_SYSTEM" >"$UNCONFIRMED"; fi
	close_trial_boot
}

# tidy_after_restart takes the host as a job does.
tidy_after_restart() {
	trial=$job
	(umask 077 && mkdir -p "$RUN_DIR") || exit
	exec 9>>"$RUN_DIR/lock"
	flock 9
	[ -d "$trial" ] || exit 0
	echo "$id" >"$RUN_DIR/last-job"
	recover "$JOURNAL" && tidy_trial_boot
}
