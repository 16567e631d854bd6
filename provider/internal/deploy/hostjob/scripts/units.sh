# shellcheck shell=sh
# shellcheck disable=SC2034,SC2154 # a fragment; a test checks the joined scripts in full
# What an activation did to units, and which failures count against it.

# listed WORD LIST succeeds if LIST holds WORD.
listed() {
	case " $2 " in *" $1 "*) return 0 ;; esac
	return 1
}

# failing_units prints the units that have failed or keep crashing.
failing_units() {
	has systemctl || return 0
	{
		outside systemctl list-units --failed --plain --no-legend
		if has_systemd; then outside systemctl list-units --state=auto-restart --plain --no-legend; fi
	} 2>/dev/null | while read -r unit rest; do
		# Some versions mark failed units with a bullet in spite of --plain.
		case $unit in *.*) ;; *) unit=${rest%% *} ;; esac
		printf '%s ' "$unit"
	done
}

# invocations prints a word for each of restart_units, which changes when it starts again.
invocations() {
	has_systemd || return 0
	for unit in $restart_units; do
		printf '%s=%s ' "$unit" "$(outside systemctl show --property=InvocationID --value "$unit" 2>/dev/null)"
	done
}

# split_units sets units from the "text: a, b" in line.
split_units() {
	units=
	for unit in ${line#*: }; do units="$units ${unit%,}"; done
}

# read_activation LOG sets failed, started, script_failed and unchanged from the
# messages of switch-to-configuration.
read_activation() {
	failed='' started='' script_failed='' unchanged=''
	while IFS= read -r line; do
		case $line in
		*"the following units failed: "*)
			line=${line#*units failed}
			split_units
			failed="$failed$units"
			;;
		"starting the following units: "* | "restarting the following units: "* | "the following new units were started: "*)
			split_units
			started="$started$units"
			;;
		"Failed to run activate script"*) script_failed=1 ;;
		"Failed to start "* | "Failed to stop "* | "Failed to restart "* | "Failed to reload "*)
			line=${line#Failed to * }
			line=${line#user unit }
			line=${line%%: *}
			case $line in *" "*) ;; *.*) failed="$failed $line" ;; esac
			;;
		"Pre-switch checks failed"* | "Could not acquire lock"*) unchanged=1 ;;
		esac
	done <"$1"
}

# restart_dependants BEFORE restarts each of restart_units that activation did not
# start again. BEFORE is what invocations printed ahead of it.
restart_dependants() {
	[ -n "$restart_units" ] || return 0
	if ! has systemctl; then
		record note "The host has no systemctl, so these units were not restarted: $restart_units"
		return 0
	fi
	after=$(invocations)
	for word in $after; do
		case $word in *=) ;; *) listed "$word" "$1" || started="$started ${word%=*}" ;; esac
	done
	for unit in $restart_units; do
		if [ -z "$late_owners" ] && listed "$unit" "$started"; then continue; fi
		echo "restarting $unit"
		limited systemctl restart "$unit" || failed="$failed $unit"
	done
}

ignored() {
	for pattern in $ignore_failed_units; do
		# shellcheck disable=SC2254 # the user's patterns are meant to match
		case $1 in "$pattern" | $pattern) return 0 ;; esac
	done
	return 1
}

# judge_units fails if a unit in failed is neither ignored nor was failing before.
judge_units() {
	judged='' verdict=0
	for unit in $failed; do
		if listed "$unit" "$judged"; then continue; fi
		judged="$judged $unit"
		if ignored "$unit"; then
			continue
		elif listed "$unit" "$failed_before"; then
			record still-failed "$unit"
		else
			record failed-unit "$unit"
			verdict=1
		fi
	done
	return $verdict
}
