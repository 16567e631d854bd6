# shellcheck shell=dash source-path=SCRIPTDIR
# The functions that report on the host and on a job, for the scripts that the deployer listens to.

. ./common.sh
. ./list_system.sh
. ./trial_boot_obstacles.sh

# same_part NAME SYSTEM succeeds if SYSTEM has the same NAME as the booted system.
same_part() {
	set -- "/run/booted-system/$1" "$2/$1"
	if [ "$1" -ef "$2" ]; then return 0; fi
	if [ ! -e "$1" ] && [ ! -e "$2" ]; then return 0; fi
	if [ -L "$1" ] || [ -L "$2" ]; then return 1; fi
	if [ -d "$1" ] && [ -d "$2" ]; then return 0; fi
	[ -f "$1" ] && [ -f "$2" ] && [ "$(sha256sum <"$1")" = "$(sha256sum <"$2")" ]
}

# needs_reboot SYSTEM succeeds if only a reboot brings all of SYSTEM into use.
needs_reboot() {
	local part
	[ -d /run/booted-system ] || return 1
	for part in $BOOT_PARTS; do
		same_part "$part" "$1" || return 0
	done
	return 1
}

# report_system LINK KEY REBOOT_KEY names the system behind LINK, and says if it needs a reboot.
report_system() {
	resolve "$1"
	[ -n "$resolved" ] || return 0
	say "$2" "$resolved"
	if needs_reboot "$resolved"; then say "$3"; fi
}

# report_activity says if a job is under way, or has left something behind.
report_activity() {
	find_trial_boot
	if is_locked "$RUN_DIR/lock"; then
		say "$KEY_BUSY"
		return
	fi
	if in_trial_boot; then say "$KEY_TRIAL_BOOT" "${trial##*/}"; fi
	if is_locked "$TRIAL_TIMER_LOCK"; then
		say "$KEY_BUSY"
	elif [ -n "$trial" ] || [ -e "$JOURNAL" ] || [ -e "$JOURNAL_1" ]; then
		say "$KEY_INTERRUPTED"
	fi
}

report_host() {
	# The last job is read first. One that starts later changes it, and so makes a job planned from this report stale.
	read_last_job
	say "$KEY_LAST_JOB" "$last_job"
	report_activity
	if [ -f "$UNCONFIRMED" ]; then say_lines "$KEY_UNCONFIRMED" <"$UNCONFIRMED"; fi
	if [ -e "$DRAINED_MARK" ]; then say "$KEY_DRAINED"; fi
	if [ -f "$HOLD" ]; then say_lines "$KEY_HELD" <"$HOLD"; fi
	say_lines "$KEY_BOOT_ID" </proc/sys/kernel/random/boot_id
	say "$KEY_MACHINE" "$(uname -m)"
	report_system "$CURRENT_SYSTEM" "$KEY_RUNNING" "$KEY_RUNNING_NEEDS_REBOOT"
	report_system "$PROFILE" "$KEY_BOOT" "$KEY_BOOT_NEEDS_REBOOT"
	if [ -L "$PROFILE" ]; then say "$KEY_GENERATION_LINK" "$(readlink "$PROFILE")"; fi
	list_generations
	say "$KEY_GENERATIONS" "$generations"
}

# ask_systemd ARGUMENT... runs systemctl. A systemd that hangs must not keep the rest of a report from the deployer.
ask_systemd() {
	timeout 3 systemctl "$@" 2>/dev/null </dev/null
}

# say_active UNIT leaves out the units that come and go with containers and sessions, which no switch touches.
say_active() {
	case $1 in
	*.scope) return 0 ;;
	*.mount | *.slice) [ -e "$CURRENT_SYSTEM/$UNIT_FOLDER/$1" ] || return 0 ;;
	esac
	say "$KEY_ACTIVE" "$1"
}

# report_units names the units that are active, and those that have failed. A service that crashes and is restarted
# for ever never counts as failed for systemd, so one that waits for its restart after a failure is named as both.
report_units() {
	local types=service,socket,target,timer,path,mount,automount,swap,slice,scope line
	ask_systemd list-units --type=$types --full --plain --no-legend | while read -r line; do
		# shellcheck disable=SC2086 # UNIT LOAD STATE SUBSTATE, and the words of a description
		set -- $line
		# Some versions mark failed units with a bullet in spite of --plain.
		case ${1-} in *.*) ;; ?*) shift ;; esac
		case ${3-} in
		failed) say "$KEY_FAILED_NOW" "$1" ;;
		active | activating | reloading | refreshing) say_active "$1" ;;
		esac
		[ "${4-}" = auto-restart ] || continue
		[ "$(ask_systemd show --property=ExecMainStatus --value -- "$1")" = 0 ] || say "$KEY_FAILED_NOW" "$1"
	done
}

# report_boot says what has become of this boot. It is left out while a job is under way, to save time.
report_boot() {
	report_units
	# shellcheck disable=SC2086 # a list of words
	say_parts "$KEY_BOOTED_PART" /run/booted-system $BOOT_PARTS
}

user_exists() {
	case $1 in *[!0-9]*) id -u "$1" >/dev/null 2>&1 ;; esac
}

group_exists() {
	local name
	case $1 in *[!0-9]*) ;; *) return 0 ;; esac
	while IFS=: read -r name _; do
		if [ "$name" = "$1" ]; then return 0; fi
	done </etc/group
	return 1
}

# report_file PATH OWNER GROUP. An owner that does not exist yet cannot be the wrong one.
report_file() {
	local path="$1" owner="$2" group="$3" digest ownership="$OWNERSHIP_WRONG"
	follow_persistent_link "$path"
	is_regular "$place" || return 0
	digest=$(sha256sum <"$place") || return 0
	local IFS=:
	# shellcheck disable=SC2046 # five fields
	set -- $(stat -c %a:%U:%u:%G:%g "$place")
	IFS=' '
	[ $# = 5 ] || return 0
	if [ "$owner" = "$2" ] || [ "$owner" = "$3" ]; then
		if [ "$group" = "$4" ] || [ "$group" = "$5" ]; then ownership=$OWNERSHIP_RIGHT; fi
	fi
	if [ "$ownership" = "$OWNERSHIP_WRONG" ] && ! { user_exists "$owner" && group_exists "$group"; }; then
		ownership=$OWNERSHIP_PENDING
	fi
	say "$KEY_FILE" "${digest%% *}" "$1" "$ownership" "$path"
}

report_closure() {
	local paths
	paths=$(nix-store --query --requisites "$1") || return 0
	# shellcheck disable=SC2046,SC2086 # store paths hold no white space
	{
		printf "$KEY_CLOSURE_PATH %s\\n" $paths
		printf "$KEY_CLOSURE_SIZE %s\\n" $(nix-store --query --size $paths)
	}
}

# answer_query SYSTEM SPECIALISATION LINK KNOWN TRIAL LIST LISTED [PATH OWNER GROUP]... prints the answer to a Query.
answer_query() {
	report_host
	report_boot
	resolved=
	if [ -n "$1" ]; then
		resolve "$1${2:+/specialisation/$2}"
		say "$KEY_TARGET" "$resolved"
	fi
	if [ -n "$5" ]; then report_trial_boot_prospects "$1" "$resolved"; fi
	if [ -n "$3" ]; then
		resolve "$3"
		if [ -n "$resolved" ] && [ "$resolved" != "$4" ]; then report_closure "$resolved"; fi
	fi
	if [ -n "$6" ]; then
		resolve "$CURRENT_SYSTEM"
		if [ -n "$resolved" ] && [ "$resolved" != "$7" ]; then list_system "$resolved"; fi
	fi
	shift 7
	while [ $# -ge 3 ]; do
		report_file "$1" "$2" "$3"
		shift 3
	done
	say "$KEY_END"
}

# decide ID DECISION passes a decision to a job. Opening the pipe for reading too means that this never blocks.
decide() {
	if [ -p "$RUN_DIR/jobs/$1/decision" ]; then echo "$2" 1<>"$RUN_DIR/jobs/$1/decision"; fi
}

# report_managed_files reads a job's record, and reports each file that it lists as the file is now.
report_managed_files() {
	local key owner path
	while read -r key owner path; do
		if [ "$key" = "$KEY_MANAGED" ]; then report_file "$path" "${owner%:*}" "${owner#*:}"; fi
	done
}

# read_record FILE sets text to a job's record, and result to how the job ended, or to nothing.
read_record() {
	local newline='
'
	text=$newline$(tr -d '\0' <"$1")
	result=
	# The result is the last line.
	case $text in *"$newline$KEY_RESULT "*) result=${text##* } ;; esac
}

use_if_ended() {
	read_record "$1"
	if [ -n "$result" ]; then record=$1; fi
}

# report_live_output prints the whole lines that are new in the file on descriptor 5. The start of a line waits in
# partial_line for its end, since the deployer might not recognise half a secret.
report_live_output() {
	local line
	while IFS= read -r line; do
		say "$KEY_LIVE" "$partial_line$line"
		partial_line=
	done <&5
	partial_line=$partial_line$line
}

# report_job ID LOCK reports on a job once its supervisor has released LOCK: "working", which it does while it waits
# for a decision, or "running". The supervisor's death releases both.
report_job() {
	local job="$RUN_DIR/jobs/$1" record text result running='' partial_line=''
	record=$job/status
	(umask 077 && mkdir -p "$job") || exit
	exec 4>>"$job/$2"
	if [ -f "$job/live" ]; then exec 5<"$job/live"; else exec 5</dev/null; fi
	until timeout 1 flock -s 4; do
		report_live_output
		say "$KEY_WAITING" || exit
	done
	report_live_output
	# The job has not arrived, or the host has restarted and has only the lasting record of it.
	if [ ! -s "$record" ]; then each_path use_if_ended "$HISTORY_DIR/*-$1"; fi
	# A supervisor that starts after this line finds its record written, and does nothing.
	[ -s "$record" ] || say "$KEY_RESULT" "$RESULT_UNSTARTED" >"$record"
	exec 4>&- 5<&-

	if is_locked "$job/running"; then
		running=1
		say "$KEY_ALIVE"
	fi
	clock
	say "$KEY_NOW" "$now"
	read_record "$record"
	say "$text"
	report_host
	if [ -z "$running" ] || [ -n "$result" ]; then
		report_boot
		if [ "$result" != "$RESULT_KEPT" ]; then say_output "$job"; fi
		case $text in *"$KEY_MANAGED "*) say "$text" | report_managed_files ;; esac
	fi
	say "$KEY_END"
}
