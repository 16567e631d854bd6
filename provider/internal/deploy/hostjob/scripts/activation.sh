# shellcheck shell=sh
# shellcheck disable=SC2034,SC2154 # a fragment; a test checks the joined scripts in full
# The way forward: checking a system, and putting it and its files on trial.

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
