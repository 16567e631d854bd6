# shellcheck shell=sh
# shellcheck disable=SC2034,SC2154 # a fragment; a test checks the joined scripts in full
# The way back, for a job that failed or was not confirmed.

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

# shut_off succeeds if no new login gets in. A job that failed by itself has not asked for one yet.
shut_off() {
	if [ -n "$await" ]; then
		first_cause=$cause
		record stuck
		await_confirmation
		cause=$first_cause
	fi
	[ -n "$locked_out" ]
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
		if stranded || { [ -n "$old_boot" ] && ! listed "$code" "0 2 4" && shut_off; }; then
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
