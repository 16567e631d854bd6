# shellcheck shell=dash
# shellcheck disable=SC2034 # its functions set variables for the scripts that include it
# What the scripts of this folder share. They run as root under dash, bash or busybox sh, and need only coreutils,
# util-linux, nix-store and nix-env. Names in capitals are defined in protocol.go.

set -uf

# resolve LINK sets resolved to the folder behind LINK, or to nothing. It starts no process.
resolve() {
	resolved=
	if cd -P "$1" 2>/dev/null; then resolved=$PWD; fi
	cd / || exit
}

# clock sets now to the seconds since boot, which no change of the date disturbs.
clock() {
	read -r now _ </proc/uptime
	now=${now%.*}
}

has() {
	command -v "$1" >/dev/null 2>&1
}

has_systemd() {
	[ -d /run/systemd/system ]
}

# listed WORD LIST succeeds if LIST holds WORD.
listed() {
	case " $2 " in *" $1 "*) return 0 ;; esac
	return 1
}

# exists PATH also succeeds for a link that leads nowhere.
exists() {
	[ -e "$1" ] || [ -L "$1" ]
}

is_regular() {
	[ -f "$1" ] && [ ! -L "$1" ]
}

# is_locked FILE succeeds while a supervisor holds that lock.
is_locked() {
	[ -e "$1" ] && ! flock -n -s "$1" true
}

# each_path FUNCTION PATTERN calls FUNCTION with each path that matches. Patterns are off everywhere else.
each_path() {
	local action="$1" match
	set +f
	# shellcheck disable=SC2086 # the pattern is meant to match
	set -- $2
	set -f
	for match; do
		if exists "$match"; then "$action" "$match"; fi
	done
}

# say KEY [VALUE]... prints one line of a report.
say() {
	printf '%s\n' "$*"
}

# say_lines KEY prints each line of its input under that key.
say_lines() {
	local line
	while IFS= read -r line || [ -n "$line" ]; do
		say "$1" "$line"
	done
}

# last_lines prints the whole lines among the last OUTPUT_BYTES of its input. A line that was cut could hold a part of
# a secret, which the deployer would not recognise.
last_lines() {
	{
		echo
		tr -d '\0'
	} | tail -c "$OUTPUT_BYTES" | tail -n +2
}

# say_output JOB prints the ends of the logs in a job's folder.
say_output() {
	if [ -f "$1/log" ]; then last_lines <"$1/log" | say_lines "$KEY_OUTPUT"; fi
	if [ -f "$1/rollback-log" ]; then last_lines <"$1/rollback-log" | say_lines "$KEY_ROLLBACK_OUTPUT"; fi
}

# say_disk FOLDER [always] reports the file system that holds FOLDER, if that is full.
say_disk() {
	local always="${2-}" inodes=some free mount
	[ -d "$1" ] || return 0
	# shellcheck disable=SC2046 # two numbers
	set -- "$1" $(stat -f -c '%c %d' "$1")
	# A file system that makes inodes as it goes reports a total of none.
	if [ "${2:-0}" -gt 0 ] && [ "${3:-0}" -lt 8 ]; then inodes=$NO_INODES; fi
	df -Pk "$1" | {
		read -r _
		read -r _ _ _ free _ mount || return 0
		if [ -n "$always" ] || [ "$free" -lt 512 ] || [ "$inodes" = "$NO_INODES" ]; then
			say "$KEY_DISK" "$free" "$inodes" "$mount"
		fi
	}
}

# follow_persistent_link PATH sets place to where the file for PATH lies. That is PATH itself, so that a link there is
# replaced and cannot redirect a secret. The exception is how a host with an impermanent root keeps a single file:
# root has linked PATH to the same path below another folder, such as /persist.
follow_persistent_link() {
	local destination
	place=$1
	[ -L "$1" ] || return 0
	destination=$(readlink "$1")
	case $destination in
	/nix/store/*) ;;
	/?*"$1") if [ "$(stat -c %u "$1")" = 0 ]; then place=$destination; fi ;;
	esac
}

# read_last_job sets last_job to the ID of the latest job that held the host since boot.
read_last_job() {
	last_job=
	if [ -f "$RUN_DIR/last-job" ]; then read -r last_job <"$RUN_DIR/last-job"; fi
}

# list_generations sets generations to the numbers of the system profile's generations.
list_generations() {
	generations=
	each_path add_generation "$PROFILE-*-link"
}

add_generation() {
	set -- "${1%-link}"
	generations="$generations ${1##*-}"
}

# belongs_to LINK SYSTEM succeeds if LINK leads to SYSTEM or to one of its specialisations.
belongs_to() {
	local link="$1" candidate
	set +f
	set -- "$2" "$2"/specialisation/*
	set -f
	for candidate; do
		if [ "$candidate" -ef "$link" ]; then return 0; fi
	done
	return 1
}

# generation_of SYSTEM prints the name of a link among the profile's generations that holds SYSTEM.
generation_of() {
	local number
	if belongs_to "$1" "$PROFILE"; then
		readlink "$PROFILE"
		return
	fi
	list_generations
	for number in $generations; do
		belongs_to "$1" "$PROFILE-$number-link" || continue
		echo "system-$number-link"
		return
	done
	return 1
}

# switch_setting SYSTEM NAME prints a setting of NixOS's switch-to-configuration, which is a wrapper that exports them.
switch_setting() {
	local line
	[ -f "$1/bin/switch-to-configuration" ] || return 0
	while read -r line; do
		case $line in "export $2="*) ;; *) continue ;; esac
		line=${line#*=}
		line=${line#[\'\"]}
		printf '%s\n' "${line%[\'\"]}"
		return
	done <"$1/bin/switch-to-configuration"
}

# loader_of SYSTEM prints the name of a system's boot loader, or nothing if that cannot be told.
loader_of() {
	local installer
	installer=$(switch_setting "$1" INSTALL_BOOTLOADER)
	case ${installer#*-} in
	'') ;;
	*systemd-boot*) echo systemd-boot ;;
	*grub*) echo GRUB ;;
	*limine*) echo Limine ;;
	*refind*) echo rEFInd ;;
	*extlinux*) echo extlinux ;;
	*no-bootloader*) echo none ;;
	*) echo other ;;
	esac
}

# find_trial_boot sets trial to the folder of a trial boot that has not been tidied away, or to nothing.
find_trial_boot() {
	trial=
	each_path use_trial "$TRIAL_DIR/*"
}

use_trial() {
	trial=$1
}

# in_trial_boot succeeds if the host has booted the entry of that trial.
in_trial_boot() {
	local parameters
	[ -n "$trial" ] && read -r parameters </proc/cmdline && listed "cloudless.trial=${trial##*/}" "$parameters"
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
