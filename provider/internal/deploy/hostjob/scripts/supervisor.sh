# shellcheck shell=dash source-path=SCRIPTDIR
# The supervisor carries out one job, detached from the connection that brought it. Read it from main, at the end:
#
#   preparing     take the host's lock, finish what a dead job left, and check the system
#   files         put new secrets and values on trial
#   activating    run switch-to-configuration test, and restart the units that depend on the files
#   trial         wait for the deployer's decision
#   committing    set the profile, write the boot entry and keep the files
#   rolling-back  after any failure: restore the files and the running system
#   stuck         after a rollback that failed: restart the host, unless a new login still works
#
# The boot entry changes only in committing, so a restart at any time before brings the old system back.
# A system that takes effect by a reboot needs two jobs, which trial_boot.sh describes.
#
# A step that goes wrong calls fail, which notes the cause and returns 1 to its caller. The functions that end the job
# have "exit" in their names.
#
# The new system may fill any disk. So from activating on, all that a rollback depends on is in variables, and the
# job's record and logs are written over zeros that have their room already.
#
# Arguments: JOB, the job's folder. More follow where the supervisor runs one of its own functions in another process.
# Names in capitals are defined in protocol.go: the protocol's words, and the job's settings, of which an empty one
# is off.

. ./common.sh
. ./trial_boot_entry.sh
. ./trial_boot.sh

# ---- State ----

job=$1
id=${job##*/}
# The lasting record of this job; empty until it has one.
history_file=''
# Why the job fails: one of the CAUSE words.
cause=''

# What the host had before the job: the systems that ran and were to boot, the profile's link and its generations.
old_running='' old_boot='' old_link='' old_generations=''
# The system that UNCONFIRMED named before the job.
old_unconfirmed=''
# What CURRENT_SYSTEM should become, and what it was when activation ended.
target='' activated=''
# The boot loaders of the host and of the new system; empty where unknown.
old_loader='' new_loader=''

# Flags, set when not empty: GC roots are made; the running system may have changed; RESTART_UNITS were restarted;
# the deployer's decision was awaited; no new login works; a part of the rollback failed.
rooted='' switched='' restarted='' awaited='' locked_out='' incomplete=''

# The job's files, a line each: see read_files. Then the paths of those that stay and of those that go, a line each.
files='' wanted_paths='' removed_paths=''
# The journal's entries, newest first, and those among them whose files are not at their paths yet.
entries='' staged=''
# The entries that this job has taken over from the one that armed a trial boot.
adopted=''
# What stat said of the wanted files when they were last known to be right.
files_seen=''
# How often a file had to be put back, and the indexes of the files that are no longer where they were.
repairs=0 repaired=''
# The indexes of files that are not removed after all, because a wanted path leads to them.
spared=''
# Set if a file got its owner or was put back after units had started.
files_late=''
# A folder in which a file could not be written.
unwritable=''
# The process that gives files to their owners during activation.
owner_watcher=''

# The last program that run_logged ran: its exit status, the end of its output, and whether it was stopped.
exit_code=0 output='' timed_out=''
# What read_switch found in the output of switch-to-configuration.
script_failed='' user_failed='' aborted='' bus_failed='' lock_taken='' unchanged='' inhibited=''

# Lists of units: to restart; started by activation; failed, where a user's unit is USER/UNIT; failing before the
# job; and already judged.
restart_units=$RESTART_UNITS started='' failed='' failed_before='' judged=''
# How many more failed units get the end of their journal recorded.
journals_left=3
# When units were last started, in hundredths of a second since boot.
started_at=0
# What invocations printed when the files were last put right.
old_invocations=''
# The time since which a failure in systemd's journal counts.
watched_since=''

# A function also sees the local variables of its callers. These are passed on in that way, and no others:
#
#   from on_file       index, change, path, mode, owner, digest and units of one of the job's files; and old_place
#                      and old_identity, which say where it lay before the job and what was there
#   from on_entry      place and stage of one entry of the journal; locate and open_stage set those of on_file
#   from place_files   room, the bytes that copies of old files may still take
#   from open_history  count and serial of the lasting records
#
# These hold the answer of the function that ran last: resolved (resolve), now (clock), identity (identify),
# generations (list_generations), last_job (read_last_job), tools (pin_tools) and trial (find_trial_boot).

# File descriptors: 5 is the job's record, 6 the pipe for the decision, 7 and 8 are the locks "working" and
# "running" that report_job waits for, and 9 is the host's lock.

readonly roots=/nix/var/nix/gcroots/cloudless/job
# How long a service that was just started has to keep running, in hundredths of a second.
readonly settle_time=200
readonly owners_unit=cloudless-owners.service runtime_units=/run/systemd/system
readonly tab='	' newline='
'
readonly blanks=" $tab$newline"

# ---- Lists, programs and the record ----

# each_line TEXT COMMAND... runs COMMAND with each line as one more argument, and fails if any run fails.
each_line() {
	local text="$1" line verdict=0 IFS="$newline"
	shift
	for line in $text; do
		IFS=$blanks
		"$@" "$line" || verdict=1
	done
	return $verdict
}

# unlocked runs a program without our locks, which a daemon that it starts would hold for ever.
unlocked() {
	"$@" 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-
}

# ask runs a program that should answer at once, but that a broken system could make hang.
ask() {
	unlocked timeout -s KILL 20 "$@" </dev/null 2>/dev/null
}

# relay_output runs a program for at most ACTIVATION_SECONDS, and prints its output and then a line with its status.
# A daemon that the program leaves behind may keep the output open. So that passes through a tee, which is killed
# if it outlasts the program. Descriptor 3 carries the program's status and the tee's process ID to the last stage.
# The tee's copy, "live", is for a deployer that watches. Past LIVE_BLOCKS, or on a full disk, only the copy stops.
relay_output() {
	local status=1 relay='' name value
	{
		{
			{
				unlocked timeout -s KILL "$ACTIVATION_SECONDS" "$@" </dev/null 2>&1 3>&-
				echo "status $?" >&3
			} | sh -c 'echo "relay $$" >&3; trap "" XFSZ; ulimit -f "$2"; exec tee -a "$1" 2>/dev/null' \
				sh "$job/live" "$LIVE_BLOCKS" >&4
		} 3>&1 | {
			for _ in 1 2; do
				read -r name value
				case $name in
				status) status=$value ;;
				relay) relay=$value ;;
				esac
			done
			if ! unlocked timeout 2 cat; then
				kill "$relay"
				cat
			fi
			printf '\n%s\n' "$status"
		}
	} 4>&1
}

# run_logged runs a program that may take long and print without end. It sets exit_code, output and timed_out.
run_logged() {
	local began
	clock
	began=$now
	output=$(relay_output "$@" | tail -c 131072 | tr -d '\0')
	exit_code=${output##*"$newline"}
	case $exit_code in '' | *[!0-9]*) exit_code=1 ;; esac
	output=${output%"$newline"*}
	if [ ${#output} -gt "$OUTPUT_BYTES" ]; then
		say "${output%"$newline"}" | last_lines
	elif [ -n "$output" ]; then
		say "${output%"$newline"}"
	fi
	clock
	timed_out=
	if [ "$exit_code" = 137 ] && [ $((now - began + 1)) -ge "$ACTIVATION_SECONDS" ]; then timed_out=1; fi
	return "$exit_code"
}

# record KEY [VALUE]... adds a line to the job's record. The lasting copy gets it too, if its disk has room.
record() {
	say "$@" >&5
	if [ -n "$history_file" ]; then say "$@" 2>/dev/null >>"$history_file"; fi
	return 0
}

# fail CAUSE returns a failure, and notes why.
fail() {
	cause=$1
	return 1
}

record_managed_file() {
	if [ "$change" != "$CHANGE_REMOVE" ]; then record "$KEY_MANAGED" "$owner" "$path"; fi
}

# open_history starts the lasting record, and deletes the oldest. Names start with a serial number of fixed width.
open_history() {
	local serial=100000000 count=1
	(umask 077 && mkdir -p "$HISTORY_DIR") || return 0
	each_path count_record "$HISTORY_DIR/[1-9]*-*"
	each_path delete_if_surplus "$HISTORY_DIR/[1-9]*-*"
	history_file=$HISTORY_DIR/$((serial + 1))-$id
}

count_record() {
	count=$((count + 1))
	serial=${1##*/}
	serial=${serial%%[!0-9]*}
}

delete_if_surplus() {
	if [ "$count" -gt "$HISTORY_LENGTH" ]; then rm -f "$1"; fi
	count=$((count - 1))
}

record_start() {
	record "$KEY_PROTOCOL" "$VERSION"
	record "$KEY_ID" "$id"
	record "$KEY_STARTED" "$(date +%s)"
	record "$KEY_SYSTEM" "$SYSTEM"
	record "$KEY_PREVIOUS" "${old_running:-$old_boot}"
	each_file record_managed_file
	record "$KEY_PHASE" "$PHASE_PREPARING"
	# Descriptor 5 keeps its position, so that the lines to come are written over these zeros.
	head -c "$RECORD_BYTES" /dev/zero >>"$job/status"
}

# record_disks names the disks that are full, and those that the failed step writes to.
record_disks() {
	local always='' disks
	case $cause in "$CAUSE_PROFILE" | "$CAUSE_BOOT_LOADER") always=always ;; esac
	disks=$(
		say_disk /boot $always
		say_disk /nix/var/nix $always
		say_disk /run
		say_disk /
		say_disk "$unwritable" always
	)
	each_line "$disks" record
}

# reserve_room FOLDER takes some bytes and inodes, which release_room gives back when a rollback needs them.
# systemd, for one, does not reload with less than 16 MiB free in /run.
reserve_room() {
	local reserve="$1/reserve" bytes inodes
	# shellcheck disable=SC2046 # four numbers
	set -- $(stat -f -c '%a %S %c %d' "$1")
	[ $# = 4 ] && mkdir -p "$reserve" || return 0
	bytes=$(($1 * $2 / 8))
	inodes=$(($4 / 8))
	if [ "$bytes" -gt 20971520 ]; then bytes=20971520; fi
	if [ "$3" = 0 ] || [ "$inodes" -gt 64 ]; then inodes=64; fi
	fallocate -l "$bytes" "$reserve/bytes"
	while [ "$inodes" -gt 0 ] && true >"$reserve/$inodes"; do
		inodes=$((inodes - 1))
	done
}

release_room() {
	if [ -d "$job/reserve" ] || [ -d "$STATE_DIR/reserve" ]; then rm -rf "$job/reserve" "$STATE_DIR/reserve"; fi
}

# delete_all PATTERN deletes what matches, with one process at most.
delete_all() {
	set +f
	# shellcheck disable=SC2086 # the pattern is meant to match
	set -- $1
	set -f
	if exists "$1"; then rm -rf "$@"; fi
}

# record_end RESULT gives back what the job holds, but for its locks, and records how it ended.
record_end() {
	delete_all "$job/file-*"
	if [ -n "$rooted" ]; then
		release_room
		rm -rf "$roots"
	fi
	if [ -n "$history_file" ]; then say_output "$job" 2>/dev/null >>"$history_file"; fi
	record "$KEY_CAUSE" "$cause"
	record "$KEY_RESULT" "$1"
}

# exit_with RESULT ends the job. Exiting releases the locks, which wakes whoever follows it.
exit_with() {
	record_end "$1"
	exec 9>&-
	exit 0
}

# exit_refused CAUSE ends a job that has changed nothing.
exit_refused() {
	cause=$1
	record_disks
	exit_with "$RESULT_REFUSED"
}

# ---- The journal of files on trial ----
#
# A new file waits in a stage, a private folder beside its place. Until the commit it is only mounted over the old
# file, so that a restart brings the old one back with no program of ours running. Where there is no old file or
# mounts are not allowed, it is renamed into place. A stage holds some of:
#
#   new        the new file, until it is renamed
#   old        what was at the place, if the new file was renamed over it
#   absent     says that nothing was there
#   in-place   says that the place is a mount of a single file, which can be written to but not replaced
#   saved      the old content, if the new was written to such a place
#   put-back   says that the new system had hidden or deleted the file
#   removal    says that the new file is an empty stand-in for a file that is to be deleted
#
# The journal lists what to undo or keep, so that the next job can do that if this one dies. Its lines are:
#
#   cloudless-journal VERSION
#   TAG PLACE         the stage .cloudless-TAG beside PLACE, in which no folder is a link
#   folder PATH       a folder that the job made
#   commit SYSTEM     the job was confirmed; the files belong with SYSTEM, or with any if that is empty
#
# Version 1 has only lines of the second kind.

# add_entry LINE adds to the journal.
add_entry() {
	if [ -z "$entries" ]; then
		(umask 077 && mkdir -p "$STATE_DIR") && echo "cloudless-journal $VERSION" >"$JOURNAL" || return
	fi
	entries=$1$newline$entries
	printf '%s\n' "$1" >>"$JOURNAL"
}

# on_entry ACTION DEPTH LINE runs ACTION, with stage and place set, on the stage of one line of the journal.
# With the DEPTH "hidden" it also looks for the stage under file systems that were mounted over it.
on_entry() {
	local tag="${3%% *}" place="${3#* }" stage
	case $tag in
	commit) return 0 ;;
	folder)
		if [ "$1" = undo_file ]; then rmdir "$place" 2>/dev/null; fi
		return 0
		;;
	esac
	stage=${place%/*}/.cloudless-$tag
	if [ -d "$stage" ]; then
		"$1"
	elif [ "$(stat -c %h "$place" 2>/dev/null)" = 0 ]; then
		# The stage was deleted with its folder, and the mount of its file is all that is left.
		umount -l "$place"
	elif [ "$2" = hidden ]; then
		under_mounts "$1" "$place" "$stage"
	fi
}

# under_mounts ACTION PLACE MARK runs uncover in a mount namespace of its own. Where root may not make one, nothing
# can have been mounted either.
under_mounts() {
	unshare -m true 2>/dev/null || return 0
	unlocked unshare -m sh "$job/supervisor" "$job" uncover "$@"
}

# uncover ACTION PLACE MARK unmounts the folders above PLACE until MARK shows, and then runs ACTION. MARK is a stage,
# or the identity of a file at PLACE.
uncover() {
	local place="$2" stage="$3" folder="${2%/*}"
	until [ -d "$3" ] || { identify "$place" && [ "$identity" = "$3" ]; }; do
		[ -n "$folder" ] || return 0
		umount -l "$folder" 2>/dev/null || folder=${folder%/*}
	done
	if [ "$1" = undo_file ] && [ "$place" -ef "$stage/new" ] && [ ! -e "$stage/in-place" ]; then
		# Unmounting here leaves the host's own mount of the new file. Renaming a copy over its place removes that.
		umount -l "$place" && cp -p "$place" "$stage/copy" && mv "$stage/copy" "$stage/old" || return
	fi
	"$1"
}

# write_in_place SOURCE gives the place the content, owner and mode of SOURCE.
write_in_place() {
	true >"$place" &&
		chown "$(stat -c %u:%g "$1")" "$place" &&
		chmod "$(stat -c %a "$1")" "$place" &&
		cat "$1" >"$place"
}

# show_file makes the new file appear at its place.
show_file() {
	# A file that had to be put back is not mounted: whatever remade its folder would trip over the mount again.
	if [ ! -e "$stage/put-back" ] && is_regular "$place" && mount --bind "$stage/new" "$place" 2>/dev/null; then
		return 0
	elif [ -e "$stage/in-place" ]; then
		cp -p "$place" "$stage/copy" && mv "$stage/copy" "$stage/saved" && write_in_place "$stage/new"
		return
	elif exists "$place"; then
		cp -a "$place" "$stage/copy" && mv "$stage/copy" "$stage/old" || return
	else
		true >"$stage/absent" || return
	fi
	mv -f "$stage/new" "$place"
}

undo_file() {
	if [ "$place" -ef "$stage/new" ]; then
		umount -l "$place" || return
	elif [ -e "$stage/saved" ]; then
		write_in_place "$stage/saved" || return
	elif [ -e "$stage/absent" ]; then
		rm -f "$place" || return
	fi
	if exists "$stage/old"; then mv -fT "$stage/old" "$place" || return; fi
	rm -rf "$stage"
}

keep_file() {
	if [ "$place" -ef "$stage/new" ]; then
		# A rename in another mount namespace also takes the mount away in ours, so that no reader sees the old
		# content in between.
		if [ ! -e "$stage/in-place" ] && [ ! -e "$stage/removal" ]; then
			# shellcheck disable=SC2016 # the inner shell expands these
			unshare -m sh -c 'umount -l "$2" && mv -f "$1" "$2"' sh "$stage/new" "$place" 2>/dev/null
		fi
		if [ "$place" -ef "$stage/new" ]; then umount -l "$place" || return; fi
	fi
	if [ -e "$stage/in-place" ]; then
		[ -e "$stage/saved" ] || write_in_place "$stage/new" || return
		sync "$place"
	elif [ -e "$stage/removal" ]; then
		rm -f "$place" || return
	elif [ -e "$stage/new" ]; then
		mv -fT "$stage/new" "$place" || return
	fi
	rm -rf "$stage"
}

delete_place() {
	rm -f "$place"
}

# sync_entries ENTRIES SUFFIX flushes the journal and, for each stage, the path that SUFFIX leads to from it, where
# /.. stands for its folder.
sync_entries() {
	local text="$1" suffix="$2" line place IFS="$newline"
	set -- "$JOURNAL"
	for line in $text; do
		place=${line#* }
		case ${line%% *}:$suffix in
		commit:* | folder:*) ;;
		*:/..) set -- "$@" "${place%/*}/" ;;
		*) set -- "$@" "${place%/*}/.cloudless-${line%% *}$suffix" ;;
		esac
	done
	sync "$@" 2>/dev/null
	return 0
}

# close_journal JOURNAL deletes a journal once what was done to its entries is on the disk.
close_journal() {
	[ -e "$1" ] || return 0
	sync_entries "$entries" /..
	entries=
	rm -f "$1"
}

# read_journal JOURNAL sets entries.
read_journal() {
	local header line
	entries=
	[ -e "$1" ] || return 0
	{
		read -r header
		while IFS= read -r line; do entries=$line$newline$entries; done
	} <"$1"
	case $header in
	'' | "cloudless-journal 1" | "cloudless-journal $VERSION") ;;
	*)
		echo "$1 was written by a newer release of the provider"
		return 1
		;;
	esac
}

# recover JOURNAL finishes what a job that died has left. If the host has booted the system that the files belong
# with, the boot entry was written, and the rest of the commit is done. Otherwise the files are undone.
recover() {
	local line action=undo_file system
	read_journal "$1" || return
	line=${entries%%"$newline"*}
	if [ "${line%% *}" = commit ]; then
		system=${line#* }
		if [ -z "$system" ] || [ "$system" -ef "$PROFILE" ]; then
			action=keep_file
		elif belongs_to /run/booted-system "$system"; then
			run_logged nix-env --profile "$PROFILE" --set "$system" || return
			action=keep_file
		fi
	fi
	each_line "$entries" on_entry $action hidden && close_journal "$1"
}

# ---- Secrets and values ----

# identify PATH sets identity to a word that starts with the file's size, and changes if it is replaced or written to.
# It leaves the inode out, since undo_file may put a copy in the place of the original.
identify() {
	identity=none
	is_regular "$1" || return 0
	# shellcheck disable=SC2046 # the words are joined again
	set -- $(stat -c '%s %d %y' "$1")
	local IFS=_
	identity="$*"
}

# locate PATH sets place to where the file for PATH lies, with the links among its folders resolved.
locate() {
	follow_persistent_link "$1"
	resolve "${place%/*}/"
	if [ -n "$resolved" ]; then place=${resolved%/}/${place##*/}; fi
}

# read_files reads the job's table into files, and adds to each line its index and what is at its path now.
read_files() {
	local index=0 line place
	while IFS= read -r line; do
		index=$((index + 1))
		locate "${line##*"$tab"}"
		identify "$place"
		files=$files$index$tab$identity$tab$place$tab$line$newline
		if [ "${line%%"$tab"*}" = "$CHANGE_REMOVE" ]; then
			removed_paths=$removed_paths${line##*"$tab"}$newline
		else
			wanted_paths=$wanted_paths${line##*"$tab"}$newline
		fi
	done <"$job/files"
}

# each_file FUNCTION runs FUNCTION for each of the job's files, with the variables that on_file names.
each_file() {
	each_line "$files" on_file "$1"
}

on_file() {
	local action="$1" IFS="$tab"
	# shellcheck disable=SC2086 # the line's fields
	set -- $2
	IFS=$blanks
	local index="$1" old_identity="$2" old_place="$3" change="$4" mode="$5" owner="$6" digest="$7" units="$8" path="$9"
	local place stage
	"$action"
}

# wanted_as_another succeeds if the path of another file that stays leads to the same place as path does.
wanted_as_another() {
	local other IFS="$newline"
	for other in $wanted_paths; do
		case $other in
		"$path") ;;
		*/"${path##*/}") if [ "${other%/*}/" -ef "${path%/*}/" ]; then return 0; fi ;;
		esac
	done
	return 1
}

is_removed() {
	case $newline$removed_paths in *"$newline$1$newline"*) return 0 ;; esac
	return 1
}

# holds_only_removed FOLDER succeeds if each file below FOLDER is one that the job removes.
holds_only_removed() {
	local child
	set +f
	set -- "$1"/* "$1"/.[!.]* "$1"/..?*
	set -f
	for child; do
		if [ -d "$child" ] && [ ! -L "$child" ]; then
			holds_only_removed "$child" || return
		elif exists "$child"; then
			is_removed "$child" || return
		fi
	done
}

# may_replace_folder succeeds if the folder at path was there only for secrets that are gone.
may_replace_folder() {
	case $path in
	"$SECRETS_DIR"/*) ;;
	*) case $newline$removed_paths in *"$newline$path/"*) ;; *) return 1 ;; esac ;;
	esac
	holds_only_removed "$path"
}

# open_stage TAG makes a stage beside place.
open_stage() {
	stage=${place%/*}/.cloudless-$1
	add_entry "$1 $place" && mkdir -m 700 "$stage"
}

# make_folder FOLDER makes it and those above it. A file that is in the way, and is to be removed, is moved aside.
make_folder() {
	local place stage
	[ ! -d "$1/" ] || return 0
	make_folder "${1%/*}" || return
	case $1 in
	"${SECRETS_DIR%/*}") mkdir "$1" ;;
	# Others may pass through to a secret that they own, but not list the names.
	"$SECRETS_DIR") mkdir -m 711 "$1" ;;
	*)
		if exists "$1"; then
			if ! is_removed "$1"; then
				printf '%s cannot be made, because %s is not a folder\n' "$path" "$1"
				return 1
			fi
			locate "$1"
			open_stage "$id-$index-$repairs-aside" && mv "$place" "$stage/old" || return
		fi
		if ! { add_entry "folder $1" && mkdir "$1"; }; then
			unwritable=${1%/*}/
			return 1
		fi
		printf '%s %s\n' "$owner" "$1" >>"$job/folders"
		;;
	esac
}

undo_if_at_place() {
	if [ "${1#* }" = "$place" ]; then on_entry undo_file hidden "$1"; fi
}

# stage_file SOURCE prepares the file for path. It belongs to root until its owner exists.
stage_file() {
	local tag="$id-$index-$repairs"
	follow_persistent_link "$path"
	make_folder "${place%/*}" || return
	locate "$path"
	# A place has one stage at a time.
	each_line "$adopted" undo_if_at_place || return
	if [ -d "$place" ] && { [ -L "$place" ] || ! may_replace_folder; }; then
		printf '%s is a folder\n' "$path"
		return 1
	fi
	if ! { open_stage "$tag" && cat "$1" >"$stage/new" && chmod "$mode" "$stage/new"; }; then
		printf '%s could not be written\n' "$path"
		unwritable=${place%/*}/
		rm -rf "$stage"
		return 1
	fi
	if ! chown "$owner" "$stage/new" 2>/dev/null; then
		printf '%s %s\n' "$owner" "$place" >>"$job/owners" || return
	fi
	if [ -d "$place" ]; then
		mv "$place" "$stage/old" || return
	elif is_regular "$place" && ! ln "$place" "$stage/link" 2>/dev/null; then
		# No hard link leads from one mount to another.
		if ! true 2>/dev/null >>"$place"; then
			printf '%s can be neither replaced nor written to\n' "$path"
			return 1
		fi
		true >"$stage/in-place" || return
	fi
	staged="$staged$tag $place$newline"
}

# show_staged puts all staged files at their paths together.
show_staged() {
	local showing="$staged"
	[ -n "$showing" ] || return 0
	staged=
	sync_entries "$showing" /new
	each_line "$showing" on_entry show_file visible
}

stage_changed_file() {
	case $change in "$CHANGE_KEEP" | "$CHANGE_REMOVE") return 0 ;; esac
	if [ "$change" = "$CHANGE_WRITE" ]; then stage_file "$job/file-$index"; else stage_file "$path"; fi || return
	if wanted_as_another; then
		printf '%s and the path of another secret lead to the same file\n' "$path"
		return 1
	fi
}

# copy_old_file keeps a copy in memory, for the case that the new system hides or deletes the file.
copy_old_file() {
	[ "$old_identity" != none ] || return 0
	local size="${old_identity%%_*}"
	[ "$size" -le "$room" ] || return 0
	room=$((room - size))
	cp -p "$old_place" "$job/file-$index.old" 2>/dev/null || rm -f "$job/file-$index.old"
}

# look_at_files prints what changes if anything happens to a wanted file or to the way there.
look_at_files() {
	local IFS="$newline"
	# shellcheck disable=SC2086 # one path a line
	set -- $wanted_paths
	[ $# != 0 ] || return 0
	stat -c '%d %i' "$@" 2>&1
	stat -L -c '%d %i %h %s %y %a %u %g' "$@" 2>&1
}

place_files() {
	local room
	[ -n "$files" ] || return 0
	record "$KEY_PHASE" "$PHASE_FILES"
	if [ -n "$ACTIVATE$restart_units" ]; then
		# The copies may take a quarter of what is free.
		room=$(($(stat -f -c '%a * %S / 4' "$job")))
		each_file copy_old_file
	fi
	each_file spare_if_wanted
	each_file stage_changed_file && show_staged || fail "$CAUSE_FILES" || return
	give_folders
	files_seen=$(look_at_files)
}

# has_digest PATH DIGEST succeeds for a file with that content that has not been deleted.
has_digest() {
	is_regular "$1" && [ "$(sha256sum <"$1")" = "$2  -" ] && [ "$(stat -c %h "$1")" != 0 ]
}

undo_if_of_this_file() {
	case $1 in "$id-$index-"*) on_entry undo_file hidden "$1" ;; esac
}

# repair_file puts a wanted file back if it is no longer at its path, and restores its owner and mode.
repair_file() {
	local source="$job/file-$index"
	[ "$change" != "$CHANGE_REMOVE" ] || return 0
	locate "$path"
	if has_digest "$place" "$digest"; then
		chown "$owner" "$place" 2>/dev/null
		[ "0$(stat -c %a "$place")" -eq "$mode" ] || chmod "$mode" "$place"
		return
	fi
	if [ "$change" != "$CHANGE_WRITE" ]; then source=$source.old; fi
	if ! has_digest "$source" "$digest"; then
		printf '%s was hidden, deleted or changed, and the host has no copy to put back\n' "$path"
		return 1
	fi
	printf 'putting %s back: it was hidden, deleted or changed\n' "$path"
	repairs=$((repairs + 1))
	repaired="$repaired $index"
	files_late=1
	each_line "$entries" undo_if_of_this_file
	add_restart_units
	stage_file "$source" && true >"$stage/put-back" && show_staged
}

# add_restart_units adds the units of a file, which are "-" or joined by commas.
add_restart_units() {
	local unit IFS=,
	for unit in ${units#-}; do
		listed "$unit" "$restart_units" || restart_units="$restart_units $unit"
	done
}

# repair_files makes sure that every wanted file is still at its path. The new system may have mounted a disk over
# its folder, made that anew, or pointed a link elsewhere.
repair_files() {
	[ "$(look_at_files)" != "$files_seen" ] || return 0
	each_file repair_file || fail "$CAUSE_FILES" || return
	give_folders
	files_seen=$(look_at_files)
}

# warn_if_out_of_reach tells of a file that its owner cannot get to. That is no failure, since systemd can hand a
# service a file that the service could not open.
warn_if_out_of_reach() {
	local verdict
	case $change:$owner in "$CHANGE_REMOVE":* | *:root:* | *:0:*) return 0 ;; esac
	[ "$change" != "$CHANGE_KEEP" ] || [ -n "$ACTIVATE" ] || return 0
	# shellcheck disable=SC2016 # the inner shell expands it
	verdict=$(ask setpriv --reuid "${owner%:*}" --regid "${owner#*:}" --init-groups \
		sh -c '[ -e "$1" ] || echo hidden' sh "$path")
	if [ -n "$verdict" ]; then
		record "$KEY_NOTE" "${owner%:*} owns $path, but may not enter a folder above it."
	fi
}

# spare_if_wanted cancels a removal if a wanted path is another spelling of the same file, or a mount of it.
spare_if_wanted() {
	local other IFS="$newline"
	[ "$change" = "$CHANGE_REMOVE" ] || return 0
	for other in $wanted_paths; do
		if [ "$other" -ef "$path" ]; then spared="$spared $index"; fi
	done
}

# blank_removed_file puts a removal on trial as an empty file, so that the new login and the health checks show
# whether the host can do without it. That follows activation, which may have put a file of its own at the path.
blank_removed_file() {
	[ "$change" = "$CHANGE_REMOVE" ] && [ "$old_identity" != none ] || return 0
	spare_if_wanted
	if listed "$index" "$spared" || wanted_as_another; then return 0; fi
	locate "$path"
	identify "$place"
	if [ "$identity" = "$old_identity" ]; then
		stage_file /dev/null && true >"$stage/removal" || return
		if [ -e "$stage/in-place" ]; then
			record "$KEY_NOTE" "$path is a mount, so it was emptied in place of being deleted."
		fi
	elif [ -f "$path" ]; then
		record "$KEY_NOTE" "$path was not deleted, because the new system has written it."
	else
		repaired="$repaired $index"
	fi
}

blank_removed_files() {
	[ -n "$removed_paths" ] || return 0
	each_file blank_removed_file && show_staged || fail "$CAUSE_FILES" || return
	removed_paths=
}

# delete_hidden_copy deletes the old file if it still lies where its path led before the job.
delete_hidden_copy() {
	listed "$index" "$repaired" && [ "$old_identity" != none ] || return 0
	locate "$path"
	identify "$place"
	[ "$identity" != "$old_identity" ] || return 0
	identify "$old_place"
	if [ "$identity" = "$old_identity" ]; then
		rm -f "$old_place"
	else
		under_mounts delete_place "$old_place" "$old_identity"
	fi
}

# mark_committed SYSTEM tells the next job to keep the files, should this one die and the host boot SYSTEM.
mark_committed() {
	[ -n "$entries" ] || return 0
	add_entry "commit $1"
	sync "$JOURNAL" 2>/dev/null
}

keep_files() {
	each_line "$entries" on_entry keep_file hidden || fail "$CAUSE_FILES" || return
	close_journal "$JOURNAL"
	if [ -n "$repaired" ]; then each_file delete_hidden_copy; fi
	return 0
}

# restore_lost_file puts back, from the copy in memory, an old file that the new system deleted or changed.
restore_lost_file() {
	local copy="$job/file-$index.old"
	[ -f "$copy" ] || return 0
	locate "$path"
	identify "$place"
	[ "$identity" != "$old_identity" ] || return 0
	if [ "$identity" != none ] && [ "$(sha256sum <"$place")" = "$(sha256sum <"$copy")" ]; then return 0; fi
	printf 'putting %s back\n' "$path"
	files_late=1
	add_restart_units
	if is_regular "$place"; then
		write_in_place "$copy"
	else
		mkdir -p "${place%/*}/" && rm -f "$place" && cp -p "$copy" "$place"
	fi
}

# ---- Owners that only the new system creates ----
#
# switch-to-configuration makes users and starts their services in one run, so files must change hands during it.
# The job's folder lists them in "owners", and the folders that the job made in "folders", as "OWNER:GROUP PATH".

owners_pending() {
	[ -s "$job/owners" ]
}

# is_home_of USER FOLDER succeeds if FOLDER is that user's home.
is_home_of() {
	local name uid home
	while IFS=: read -r name _ uid _ _ home _; do
		if [ "$home" = "$2" ] && listed "$1" "$name $uid"; then return 0; fi
	done </etc/passwd
	return 1
}

# give_folders gives a new folder to the owner of the one above it, so that a secret in ~/.config/tool does not
# take ~/.config away from its user.
give_folders() {
	local owner folder above
	[ -s "$job/folders" ] || return 0
	while read -r owner folder; do
		[ "$(stat -c %u "$folder" 2>/dev/null)" = 0 ] || continue
		above=$(stat -c %u:%g "${folder%/*}/")
		if [ "${above%:*}" != 0 ]; then
			chown -h "$above" "$folder"
		elif is_home_of "${owner%:*}" "$folder"; then
			chown -h "$owner" "$folder" 2>/dev/null
		fi
	done <"$job/folders"
}

give_owners() {
	local owner place verdict=0
	while read -r owner place; do
		# A file that has vanished gets its owner when it is put back.
		if exists "$place"; then chown -h "$owner" "$place" || verdict=1; fi
	done <"$job/owners"
	[ $verdict = 0 ] || return 1
	give_folders
	true >"$job/owners"
}

# watch_owners adds a unit that systemd runs after users exist and before services start: switch-to-configuration
# restarts sysinit-reactivation.target at just that point. A loop does the same, without that guarantee, where the
# unit is never started.
watch_owners() {
	local unit
	if has_systemd; then
		printf '%s\n' "$PATH" >"$job/path"
		printf '%s\n' "[Unit]" \
			"Description=Give Cloudless secrets to their owners" \
			"DefaultDependencies=no" \
			"After=systemd-sysusers.service userborn.service" \
			"Before=sysinit-reactivation.target $restart_units" \
			"[Service]" \
			"Type=oneshot" \
			"ExecStart=-/bin/sh $job/supervisor $job give_owners" >"$runtime_units/$owners_unit"
		for unit in sysinit-reactivation.target $restart_units; do
			mkdir -p "$runtime_units/$unit.wants" &&
				ln -sf "../$owners_unit" "$runtime_units/$unit.wants/$owners_unit"
		done
	fi
	(
		exec 5>&- 6>&- 7>&- 8>&- 9>&-
		until give_owners 2>/dev/null; do
			kill -0 $$ && sleep 0.05 || exit
		done
	) &
	owner_watcher=$!
}

stop_watching_owners() {
	kill "$owner_watcher" 2>/dev/null
	wait "$owner_watcher" 2>/dev/null
	remove_owners_unit
}

remove_wants_link() {
	rm -f "$1"
	rmdir "${1%/*}" 2>/dev/null
}

remove_owners_unit() {
	[ -e "$runtime_units/$owners_unit" ] || return 0
	each_path remove_wants_link "$runtime_units/*.wants/$owners_unit"
	rm -f "$runtime_units/$owners_unit"
	ask systemctl daemon-reload
}

# ---- Units ----

# failing_units prints the units that have failed, or that wait to be restarted after a failure.
failing_units() {
	local unit rest
	has systemctl || return 0
	ask systemctl list-units --state=failed --state=auto-restart --plain --no-legend | while read -r unit rest; do
		# Some versions mark failed units with a bullet in spite of --plain.
		case $unit in *.*) ;; *) unit=${rest%% *} ;; esac
		case $rest in
		*" auto-restart "*) [ "$(ask systemctl show --property=ExecMainStatus --value -- "$unit")" != 0 ] || continue ;;
		esac
		printf '%s ' "$unit"
	done
}

# failing_user_units SOCKET prints, as USER/UNIT, the failed units of the user whose manager listens there. Only those
# count that this job has added or changed: the rest are the user's own affair.
failing_user_units() {
	local runtime="${1%/systemd/private}" uid unit file
	uid=${runtime##*/}
	ask setpriv --reuid "$uid" env XDG_RUNTIME_DIR="$runtime" \
		systemctl --user list-units --state=failed --plain --no-legend | while read -r unit _; do
		file=etc/systemd/user/$unit
		if [ -e "$target/$file" ] && [ ! "$target/$file" -ef "$old_running/$file" ]; then
			printf '%s/%s ' "$(id -un "$uid")" "$unit"
		fi
	done
}

# from_systemd FIELD MATCH... prints that field of the messages of systemd that match.
from_systemd() {
	local field="$1"
	shift
	ask journalctl --quiet --boot --output=cat --output-fields="$field" _PID=1 "$@"
}

# crashed_units SINCE prints the units that have failed since then, even if they run again by now. A failure while
# being stopped, as of a program that answers SIGTERM with status 143, is none.
crashed_units() {
	local failure=MESSAGE_ID=d9b373ed55a64feb8242e02dbe79a49c stopping=MESSAGE_ID=de5b426a63be47a7b6ac3eaac82e2f6f
	local unit run
	has_systemd || return 0
	for unit in $(from_systemd UNIT --since="$1" $failure | sort -u); do
		run=$(from_systemd INVOCATION_ID --lines=1 $failure UNIT="$unit")
		if [ -n "$run" ] && [ -z "$(from_systemd UNIT $stopping INVOCATION_ID="$run")" ]; then
			printf '%s ' "$unit"
		fi
	done
}

# note_failed_before lists the units that fail already, with those that happen to be up between two crashes.
note_failed_before() {
	local unit
	failed_before=$(failing_units)
	for unit in $(crashed_units -60s); do
		case $(ask systemctl show --property=NRestarts --value -- "$unit") in
		[1-9]*) failed_before="$failed_before $unit" ;;
		esac
	done
	start_watching_units
}

start_watching_units() {
	if has_systemd; then watched_since=@$(date +%s.%6N); fi
}

is_ignored() {
	local pattern
	for pattern in $IGNORE_FAILED_UNITS; do
		# shellcheck disable=SC2254 # the user's patterns are meant to match
		case ${1##*/} in "$pattern" | $pattern) return 0 ;; esac
	done
	return 1
}

# unit_journal UNIT prints the end of the journal of a system's unit or of a USER/UNIT.
unit_journal() {
	local name="${1#*/}" user
	case $1 in
	*/*)
		user=_UID=$(id -u "${1%%/*}" 2>/dev/null)
		set -- "$user" "_SYSTEMD_USER_UNIT=$name" + "$user" "USER_UNIT=$name"
		;;
	*) set -- "--unit=$name" ;;
	esac
	ask journalctl --quiet --boot --output=cat --lines=20 "$@"
}

# record_journal UNIT records why a unit has failed, for as many units as the record has room for. That must precede
# the rollback, which starts the old unit. As in last_lines, a line that is cut is left out.
record_journal() {
	has_systemd && [ "$journals_left" -gt 0 ] || return 0
	journals_left=$((journals_left - 1))
	ask journalctl --sync
	each_line "$({ echo && unit_journal "$1"; } | tail -c 2048 | tail -n +2)" record "$KEY_UNIT_JOURNAL" "$1"
}

# judge_units fails if a unit in failed is neither ignored nor was failing before.
judge_units() {
	local unit verdict=0
	for unit in $failed; do
		if listed "$unit" "$judged" || is_ignored "$unit"; then continue; fi
		judged="$judged $unit"
		if listed "$unit" "$failed_before"; then
			record "$KEY_STILL_FAILED" "$unit"
		else
			record "$KEY_FAILED_UNIT" "$unit"
			record_journal "$unit"
			verdict=1
		fi
	done
	return $verdict
}

# hundredths prints the time since boot.
hundredths() {
	local uptime
	read -r uptime _ </proc/uptime
	# The leading 1 keeps a fraction such as 08 from being read as octal.
	echo $((${uptime%.*} * 100 + 1${uptime#*.} - 100))
}

# let_services_settle waits out what the new login and the health checks have left of settle_time, if a service that
# the job started is still running. One with a bad setting or secret mostly fails within that time.
let_services_settle() {
	local left
	has_systemd && [ -n "$started" ] || return 0
	left=$((started_at + settle_time - $(hundredths)))
	[ "$left" -gt 0 ] || return 0
	# shellcheck disable=SC2086 # one word for each unit
	case $(ask systemctl show --property=MainPID --value -- $started) in
	*[1-9]*) sleep "$((left / 100)).$((left / 10 % 10))" ;;
	esac
}

# check_units fails if a unit has failed since the job changed the host. switch-to-configuration waits only for a
# quarter of a second of quiet, and so misses a unit that takes longer to fail.
check_units() {
	local unit
	let_services_settle
	failed=
	if [ -n "$ACTIVATE" ] && has_systemd; then
		failed=$(each_path failing_user_units "/run/user/*/systemd/private")
	fi
	for unit in $(failing_units) $(crashed_units "$watched_since"); do
		# These belong to one login each, and end badly when that does.
		case $unit in session-*.scope | user@*.service | sshd@*.service) continue ;; esac
		listed "$unit" "$failed" || failed="$failed $unit"
	done
	judge_units || fail "$CAUSE_UNITS"
}

# pending_units prints the units that are starting or stopping.
pending_units() {
	local unit state
	has systemctl || return 0
	ask systemctl list-jobs --plain --no-legend | while read -r _ unit _ state; do
		if [ "$state" = running ]; then echo "$unit"; fi
	done
}

record_pending_units() {
	each_line "$(pending_units)" record "$KEY_PENDING_UNIT"
}

# invocations prints a word for each of restart_units, which changes when it starts again.
invocations() {
	local unit
	has_systemd || return 0
	for unit in $restart_units; do
		printf '%s=%s ' "$unit" "$(ask systemctl show --property=InvocationID --value -- "$unit")"
	done
}

# note_invocations is called when the files are right: a unit that starts from here on needs no restart.
note_invocations() {
	started='' files_late=''
	old_invocations=$(invocations)
}

# restart_dependants restarts each of restart_units, unless activation started it when its files were right.
restart_dependants() {
	local word unit
	[ -n "$restart_units" ] || return 0
	if ! has systemctl; then
		record "$KEY_NOTE" "The host has no systemctl, so these units were not restarted: $restart_units"
		return 0
	fi
	for word in $(invocations); do
		case $word in *=) ;; *) listed "$word" "$old_invocations" || started="$started ${word%=*}" ;; esac
	done
	for unit in $restart_units; do
		if [ -z "$files_late" ] && listed "$unit" "$started"; then continue; fi
		printf 'restarting %s\n' "$unit"
		started="$started $unit"
		run_logged systemctl restart "$unit" && continue
		failed="$failed $unit"
		if [ -n "$timed_out" ]; then record "$KEY_PENDING_UNIT" "$unit"; fi
	done
}

# ---- switch-to-configuration ----

# units_in LINE prints the units of a message "text: a, b".
units_in() {
	local unit IFS=', '
	for unit in ${1#*: }; do printf ' %s' "$unit"; done
}

# is_leaving USER succeeds if the user's service manager has stopped or is stopping, as after a logout.
is_leaving() {
	has_systemd && ! ask systemctl is-active --quiet "user@$(id -u "$1" 2>/dev/null).service"
}

# add_failed_job TEXT USER reads the rest of a message "Failed to VERB ...". USER's units were the last to be reloaded.
add_failed_job() {
	local unit="${1#user unit }"
	unit=${unit%%: *}
	case $unit in *" "*) return ;; *.*) ;; *) return ;; esac
	case $1 in
	"user unit "* | nixos-activation.service*) is_leaving "$2" || failed="$failed $2/$unit" ;;
	*) failed="$failed $unit" ;;
	esac
}

# read_switch reads the output of switch-to-configuration. Its exit status alone says too little: 4, for failed
# units, hides 2, for a failed activation script; and after a fatal error it is errno, which can be either.
read_switch() {
	local line user='' IFS="$newline"
	failed='' script_failed='' user_failed='' aborted='' bus_failed='' lock_taken='' unchanged='' inhibited=''
	for line in $output; do
		IFS=$blanks
		case $line in
		*"the following units failed: "*) failed="$failed$(units_in "${line#*units failed}")" ;;
		"starting the following units: "* | "restarting the following units: "* | \
			"the following new units were started: "*)
			started="$started$(units_in "$line")"
			;;
		"reloading user units for "*...)
			user=${line##* }
			user=${user%...}
			;;
		"warning: user activation for "*" failed")
			line=${line% failed}
			user_failed="$user_failed ${line##* }"
			# Any error before this line came from the process for that user, and the switch has gone on.
			aborted='' bus_failed=''
			;;
		*"Failed to run activate script"*) script_failed=1 ;;
		"Failed to start "* | "Failed to stop "* | "Failed to restart "* | "Failed to reload "*)
			add_failed_job "${line#Failed to * }" "$user"
			;;
		"Unable to list users with logind"* | "Error: Failed to open dbus connection"*) aborted=1 bus_failed=1 ;;
		# A user has logged out since the switch listed them.
		"Error: Failed to get GID for "* | "Error: Failed to get runtime directory for "* | \
			"Error: Failed to spawn user activation for "*)
			aborted=1
			;;
		"Could not acquire lock"* | "Could not open lock"*) unchanged=1 lock_taken=1 ;;
		"Pre-switch checks failed"*) unchanged=1 ;;
		*"changes to critical components"* | "Pre-switch check 'switchInhibitors' failed"*) inhibited=1 ;;
		esac
	done
	# Status 100 is for an init that cannot be switched to.
	if [ "$exit_code" = 100 ]; then unchanged=1 inhibited=1; fi
}

# switch_finished succeeds if the last switch went through all of its steps, whatever became of them.
switch_finished() {
	case $exit_code in
	0) ;;
	2) [ -n "$script_failed" ] && [ -z "$aborted" ] ;;
	4) [ -n "$failed$user_failed" ] && [ -z "$aborted" ] ;;
	*) return 1 ;;
	esac
}

# in_emergency_mode succeeds where neither sshd nor switch-to-configuration can run.
in_emergency_mode() {
	has_systemd && [ "$(ask systemctl is-system-running)" = maintenance ]
}

# restart_bus brings back D-Bus and logind, which every switch needs. logind does not return to a bus that has
# restarted.
restart_bus() {
	has_systemd || return 0
	echo "starting D-Bus and restarting logind"
	ask systemctl start dbus.socket
	ask systemctl try-restart systemd-logind.service
}

# switch_to_target runs the switch again if it gave up for a reason that is not the new system's.
switch_to_target() {
	local try
	for try in 1 2 3; do
		start_watching_units
		run_logged "$target/bin/switch-to-configuration" test
		read_switch
		if [ "$exit_code" = 0 ] || [ -z "$aborted" ] || [ $try = 3 ] || in_emergency_mode; then break; fi
		if [ -n "$bus_failed" ]; then restart_bus; fi
	done
	resolve "$CURRENT_SYSTEM"
	activated=$resolved
}

# switch_with_files switches, and sees to it that the files have their owners and are at their paths afterwards.
# A service may fail only because it started before that, so the switch then gets a second run.
switch_with_files() {
	local again=''
	if owners_pending; then
		watch_owners
		switch_to_target
		stop_watching_owners
		if owners_pending && give_owners 2>/dev/null; then files_late=1; fi
		if [ -n "$failed" ] && ! owners_pending; then again=1; fi
	else
		switch_to_target
	fi
	switch_finished || return 0
	repair_files || return
	if [ "$exit_code" != 0 ] && [ -n "$again$repaired" ]; then
		echo "activating again, now that the secrets are in place"
		if [ -n "$files_late" ]; then note_invocations; fi
		switch_to_target
		if switch_finished; then repair_files; fi
	fi
}

# activate_target fails if the system did not come up. Failed units are left to judge_units.
activate_target() {
	local user
	switched=1
	if [ -s "$UNCONFIRMED" ]; then read -r old_unconfirmed <"$UNCONFIRMED"; fi
	echo "$target" >"$UNCONFIRMED"
	switch_with_files || return
	record "$KEY_EXIT_CODE" "$exit_code"
	if [ "$activated" = "$old_running" ] && [ -n "$unchanged" ]; then switched=; fi
	if [ "$exit_code" = 4 ] && [ -z "$failed$user_failed" ]; then failed=$(failing_units); fi
	if [ "$exit_code" = 0 ]; then failed='' script_failed=''; fi

	if [ -n "$timed_out" ]; then
		record_pending_units
		fail "$CAUSE_TIMEOUT"
	elif [ -n "$inhibited" ] && [ -n "$unchanged" ]; then
		fail "$CAUSE_INHIBITED"
	elif ! switch_finished || [ -n "$script_failed" ]; then
		judge_units
		fail "$CAUSE_ACTIVATION"
	elif [ "$activated" != "$target" ]; then
		fail "$CAUSE_NOT_RUNNING"
	else
		for user in $user_failed; do
			case $failed in *" $user/"*) continue ;; esac
			record "$KEY_NOTE" "The user units of $user were not all reloaded, as happens while a session ends."
		done
	fi
}

# ---- The profile and the boot loader ----

# exit_refusing_loader CAUSE
exit_refusing_loader() {
	record "$KEY_OLD_LOADER" "$old_loader"
	record "$KEY_NEW_LOADER" "$new_loader"
	exit_refused "$1"
}

changes_loader() {
	[ -n "$old_loader" ] && [ -n "$new_loader" ] && [ "$old_loader" != "$new_loader" ]
}

# check_loader refuses a system whose boot loader the host would not start. NixOS only updates a loader unless it is
# told to install it, and the old one then goes on booting the old system.
check_loader() {
	new_loader=$(loader_of "$target")
	[ -n "$new_loader" ] || return 0
	old_loader=$(loader_of "$old_boot")
	# The profile may have moved to this loader already, without installing it.
	if ! changes_loader; then
		if [ -s "$RUN_DIR/loader" ]; then
			read -r old_loader <"$RUN_DIR/loader"
		else
			old_loader=$(loader_of /run/booted-system)
		fi
	fi
	changes_loader || return 0
	case $new_loader in
	none) exit_refusing_loader "$CAUSE_LOADER_UNUSED" ;;
	systemd-boot | rEFInd) [ -d /sys/firmware/efi ] || exit_refusing_loader "$CAUSE_LOADER_UNUSED" ;;
	esac
	[ -n "$INSTALL_BOOTLOADER" ] || exit_refusing_loader "$CAUSE_LOADER_CHANGED"
}

# efi_numbers NAME prints the numbers of boot entries in an EFI variable. Its first four bytes are attributes.
efi_numbers() {
	od -An -v -tx2 -j4 "/sys/firmware/efi/efivars/$1-8be4df61-93ca-11d2-aa0d-00e098032b8c" 2>/dev/null | tr a-f A-F
}

# loader_in FILE prints the boot loader that an EFI boot entry or program mentions.
loader_in() {
	case $(tr -cd 'A-Za-z0-9:_-' 2>/dev/null <"$1" | tr '[:upper:]' '[:lower:]') in
	*loaderinfo:systemd-boot* | *efisystemdsystemd-boot*) echo systemd-boot ;;
	*grub_* | *grubx64* | *grubaa64*) echo GRUB ;;
	*limine*) echo Limine ;;
	*refind*) echo rEFInd ;;
	esac
}

# fallback_loader prints the boot loader that EFI firmware starts when it has no entry for one.
fallback_loader() {
	local partition
	for partition in /boot /boot/efi /efi; do
		each_path loader_in "$partition/EFI/BOOT/BOOT*.EFI"
	done | head -n 1
}

# firmware_loader prints the boot loader that EFI firmware starts next, or nothing if that cannot be told.
firmware_loader() {
	local number current loader
	current=$(efi_numbers BootCurrent)
	for number in $(efi_numbers BootOrder); do
		loader=$(loader_in "/sys/firmware/efi/efivars/Boot$number-8be4df61-93ca-11d2-aa0d-00e098032b8c")
		if [ -n "$loader" ]; then
			echo "$loader"
			return
		fi
		# An entry that names no loader, and yet has booted the host, is that of a whole disk.
		if listed "$number" "$current"; then break; fi
	done
	fallback_loader
}

# check_firmware fails if the firmware would still start the old boot loader.
check_firmware() {
	changes_loader && [ -d /sys/firmware/efi ] && [ "$new_loader" != other ] || return 0
	if [ "$(firmware_loader)" = "$old_loader" ]; then
		record "$KEY_OLD_LOADER" "$old_loader"
		record "$KEY_NEW_LOADER" "$new_loader"
		fail "$CAUSE_LOADER_UNUSED"
	elif [ "$(fallback_loader)" = "$old_loader" ]; then
		record "$KEY_NOTE" "EFI/BOOT still holds $old_loader. Firmware that forgets its boot entries, as that of" \
			"many VMs does, starts it and so the old system."
	fi
}

# set_aside_generations COUNT takes all but the newest COUNT out of the profile's folder. They stay GC roots,
# and come back if the boot loader fails. Doing this first lets one run of the boot loader both free /boot and add
# the new entry.
set_aside_generations() {
	local current room="$(($1 - 1))" number
	[ "$KEEP_GENERATIONS" -gt 0 ] || return 0
	mkdir -p "$roots/pruned" || return
	current=$(readlink "$PROFILE")
	list_generations
	# shellcheck disable=SC2086 # one number a line
	for number in $(printf '%s\n' $generations | sort -rn); do
		if [ "${current##*/}" = "system-$number-link" ]; then
			continue
		elif [ "$room" -gt 0 ]; then
			room=$((room - 1))
		else
			mv "$PROFILE-$number-link" "$roots/pruned/" || return
		fi
	done
}

bring_back_generation() {
	if ! exists "${PROFILE%/*}/${1##*/}"; then mv "$1" "${PROFILE%/*}/"; fi
}

# write_boot_entry SYSTEM [NAME=VALUE]... makes SYSTEM the one that boots.
write_boot_entry() {
	local system="$1"
	shift
	if [ -n "$INSTALL_BOOTLOADER" ]; then set -- "$@" NIXOS_INSTALL_BOOTLOADER=1; fi
	run_logged env "$@" "$system/bin/switch-to-configuration" boot
}

# write_entry_of_profile makes the profile's system the one that boots.
write_entry_of_profile() {
	resolve "$PROFILE"
	# A specialisation that runs is what the boot loader started.
	if belongs_to "$CURRENT_SYSTEM" "$PROFILE"; then resolve "$CURRENT_SYSTEM"; fi
	write_boot_entry "$resolved" NIXOS_NO_CHECK=1
}

# install_system sets the profile and writes the boot entry.
#
# After a power cut the system that boots must find its own files. No single step can change both, so the steps are
# put back to back: the new generation is made first, but the profile moves to it only when the boot loader has run,
# just before keep_files; and nothing is flushed in between. NixOS's loaders go by their argument and the list of
# generations, not by the profile. A loader of the user's own might, and gets the usual order.
install_system() {
	local new_link=''
	old_link=$(readlink "$PROFILE")
	list_generations
	old_generations=$generations
	# The pre-switch checks have passed once if the system was activated.
	set -- ${ACTIVATE:+NIXOS_NO_CHECK=1}

	if [ "$old_boot" != "$SYSTEM" ]; then
		run_logged nix-env --profile "$PROFILE" --set "$SYSTEM" || fail "$CAUSE_PROFILE" || return
	fi
	set_aside_generations "$KEEP_GENERATIONS" || fail "$CAUSE_PROFILE" || return
	if [ -n "$entries" ] && [ -n "$old_link" ] && [ "$new_loader" != other ]; then
		new_link=$(readlink "$PROFILE")
		ln -sfn "$old_link" "$PROFILE" || fail "$CAUSE_PROFILE" || return
		# An activation has flushed the store already.
		[ -n "$ACTIVATE" ] || sync -f /nix/store
		set -- "$@" NIXOS_NO_SYNC=1
	fi
	mark_committed "$SYSTEM"
	write_boot_entry "$target" "$@" || fail "$CAUSE_BOOT_LOADER" || return
	check_firmware || return
	if [ -n "$new_link" ]; then ln -sfn "$new_link" "$PROFILE" || fail "$CAUSE_BOOT_LOADER" || return; fi
	if [ -n "$INSTALL_BOOTLOADER" ]; then echo "$new_loader" >"$RUN_DIR/loader"; fi
	return 0
}

# sync_boot [store] flushes a separate /boot, which switch-to-configuration does not, and the store if asked.
sync_boot() {
	if [ $# != 0 ]; then sync -f /nix/store; fi
	# shellcheck disable=SC2046 # two numbers
	set -- $(stat -c %d /nix/store /boot 2>/dev/null)
	if [ $# = 2 ] && [ "$1" != "$2" ]; then sync -f /boot; fi
}

restore_profile() {
	local number entry="$old_boot"
	if [ -n "$old_link" ]; then
		[ "$(readlink "$PROFILE")" = "$old_link" ] || ln -sfn "$old_link" "$PROFILE" || incomplete=1
	elif [ -L "$PROFILE" ]; then
		rm -f "$PROFILE"
	fi
	list_generations
	for number in $generations; do
		listed "$number" "$old_generations" || rm -f "$PROFILE-$number-link"
	done
	each_path bring_back_generation "$roots/pruned/*"
	if [ "$cause" != "$CAUSE_PROFILE" ] && [ -n "$old_boot" ]; then
		# A specialisation that runs is what the boot loader started.
		if belongs_to "$old_running" "$old_boot"; then entry=$old_running; fi
		write_boot_entry "$entry" NIXOS_NO_CHECK=1 || incomplete=1
		sync_boot
	fi
}

# ---- Phase: preparing ----

# pin_tools puts the folders that PATH leads to now in front of it, so that switching the system cannot take our
# tools away. It sets tools to their store paths.
pin_tools() {
	local pinned='' folder IFS=:
	tools=
	for folder in $PATH; do
		resolve "$folder"
		pinned=$pinned${resolved:+$resolved:}
		case $resolved in /nix/store/*)
			folder=${resolved#/nix/store/}
			tools="$tools /nix/store/${folder%%/*}"
			;;
		esac
	done
	PATH=$pinned$PATH
}

# add_roots PATH... keeps store paths from the garbage collector until the job ends.
add_roots() {
	local path paths=''
	rooted=1
	for path; do
		listed "$path" "$paths" || paths="$paths $path"
	done
	[ ! -d "$roots" ] || rm -rf "$roots"
	mkdir -p "$roots" || return
	# NixOS has such a link too, but a system activated with "test" must not depend on that.
	[ -L "${roots%/*}/running" ] || ln -s "$CURRENT_SYSTEM" "${roots%/*}/running"
	# shellcheck disable=SC2086 # store paths hold no white space
	[ -z "$paths" ] || ln -s $paths "$roots/"
}

# check_system repeats what the deployer can only check when it holds the system itself.
check_system() {
	local platform=''
	[ -d "$SYSTEM" ] || exit_refused "$CAUSE_MISSING"
	[ -n "$target" ] || exit_refused "$CAUSE_SPECIALISATION"
	[ -f "$SYSTEM/nixos-version" ] && [ -x "$target/bin/switch-to-configuration" ] || exit_refused "$CAUSE_NOT_A_SYSTEM"
	if [ -f "$SYSTEM/system" ]; then read -r platform <"$SYSTEM/system"; fi
	if [ -n "$platform" ] && ! listed "$platform" "$PLATFORMS"; then
		record "$KEY_PLATFORM" "$platform"
		exit_refused "$CAUSE_PLATFORM"
	fi
}

# tidy_other_jobs deletes any secrets that other jobs hold: those jobs are dead, or stale now that this one runs.
# It keeps the folders of the last five for deployers that lost their link. IDs start with the time.
tidy_other_jobs() {
	set +f
	set -- "$RUN_DIR"/jobs/*
	set -f
	while [ $# != 0 ]; do
		if [ "$1" = "$job" ]; then
			:
		elif [ $# -gt 5 ]; then
			rm -rf "$1"
		else
			delete_all "$1/file-*"
			delete_all "$1/reserve"
		fi
		shift
	done
}

# take_host gets the host's lock, or ends the job as stale: it was planned from a report that must still hold.
take_host() {
	flock -n 9 || exit_with "$RESULT_STALE"
	read_last_job
	[ "$last_job" = "$AFTER" ] || exit_with "$RESULT_STALE"
	find_trial_boot
	if [ -n "$ARMED_BY" ]; then
		in_trial_boot && [ "${trial##*/}" = "$ARMED_BY" ] || exit_with "$RESULT_STALE"
	elif is_locked "$TRIAL_TIMER_LOCK"; then
		exit_with "$RESULT_STALE"
	fi
	echo "$id" >"$RUN_DIR/last-job"

	tidy_other_jobs
	release_room
	remove_owners_unit
	each_path bring_back_generation "$roots/pruned/*"
	if [ -n "$ARMED_BY" ]; then
		read_journal "$JOURNAL" || exit_refused "$CAUSE_FILES"
		adopted=$entries
	elif [ -n "$trial" ] || [ -e "$JOURNAL" ] || [ -e "$JOURNAL_1" ]; then
		recover "$JOURNAL" || exit_refused "$CAUSE_FILES"
		recover "$JOURNAL_1" || exit_refused "$CAUSE_FILES"
		if [ -n "$trial" ]; then tidy_trial_boot; fi
		exit_with "$RESULT_STALE"
	fi
}

prepare() {
	take_host
	pin_tools
	resolve "$PROFILE"
	old_boot=$resolved
	resolve "$CURRENT_SYSTEM"
	old_running=$resolved
	read_files
	open_history
	record_start
	if [ -n "$SYSTEM" ]; then
		resolve "$SYSTEM${SPECIALISATION:+/specialisation/$SPECIALISATION}"
		target=$resolved
		record "$KEY_TARGET" "$target"
	fi
	if [ -n "$ACTIVATE$INSTALL" ]; then
		# shellcheck disable=SC2086 # store paths hold no white space
		add_roots $SYSTEM $old_running $tools || exit_refused "$CAUSE_PROFILE"
		check_system
	fi
	if [ -n "$INSTALL" ]; then check_loader; fi
	if [ -n "$ACTIVATE" ] && [ -n "$ROLLBACK" ]; then
		reserve_room "$job" 2>/dev/null
		reserve_room "$STATE_DIR" 2>/dev/null
		# cloud-init edits sudoers to give its user sudo, and each activation writes that file anew.
		if is_regular /etc/sudoers; then cp -p /etc/sudoers "$job/file-sudoers"; fi
	fi
}

# ---- Phases: files and activating ----

# try_out puts the new files and the new system to work.
try_out() {
	if [ -n "$ARMED_BY" ]; then
		read -r failed_before <"$trial/failed-before"
		start_watching_units
	elif [ -n "$ACTIVATE$restart_units$AWAIT" ]; then
		note_failed_before
	fi
	place_files || return
	[ -z "$ACTIVATE$restart_units" ] || record "$KEY_PHASE" "$PHASE_ACTIVATING"
	note_invocations
	if [ -n "$ACTIVATE" ]; then activate_target || return; fi
	blank_removed_files || return
	if owners_pending && [ -z "$STAGED" ]; then give_owners || fail "$CAUSE_OWNER" || return; fi
	restarted=1
	restart_dependants
	if has_systemd; then started_at=$(hundredths); fi
	# A service that crashed while its secret was out of order, and has recovered, is not at fault.
	if [ -n "$files_late" ]; then start_watching_units; fi
	# A unit that restarts takes its runtime folder with it.
	repair_files || return
	judge_units || fail "$CAUSE_UNITS"
}

# ---- Phase: trial ----

# await_decision PHASE SECONDS succeeds if the deployer confirms in time.
await_decision() {
	local decision
	awaited=1
	clock
	record "$KEY_PHASE" "$1"
	record "$KEY_CONFIRM_BY" $((now + $2))
	flock -u 7
	decision=$(timeout "$2" head -n 1 <&6 5>&- 6>&- 7>&- 8>&- 9>&-)
	flock 7
	case $decision in
	"$DECISION_CONFIRM") return 0 ;;
	"$DECISION_REJECT") ;;
	*) locked_out=1 ;;
	esac
	case $decision in
	"$DECISION_REJECT" | "$DECISION_LOCKED_OUT") cause=${cause:-$CAUSE_REJECTED} ;;
	*) cause=${cause:-$CAUSE_UNCONFIRMED} ;;
	esac
	return 1
}

# switched_by_another succeeds if someone else has chosen what the host runs since our activation: a third system,
# or ours by making it the profile's.
switched_by_another() {
	[ -n "$activated" ] || return 1
	resolve "$CURRENT_SYSTEM"
	if [ -z "$resolved" ] || [ "$resolved" = "${old_running:-$old_boot}" ]; then return 1; fi
	if [ "$resolved" != "$activated" ] && ! belongs_to "$resolved" "$SYSTEM"; then return 0; fi
	[ "$old_boot" != "$SYSTEM" ] && [ "$PROFILE" -ef "$SYSTEM" ]
}

# check_again fails if the host is no longer as activation left it.
check_again() {
	if [ -n "$ACTIVATE$RESTART_UNITS$AWAIT" ] && ! switched_by_another; then check_units || return; fi
	if [ -n "$ACTIVATE" ] && ! belongs_to "$CURRENT_SYSTEM" "$SYSTEM"; then
		fail "$CAUSE_SUPERSEDED" || return
	fi
	resolve "$PROFILE"
	if [ -n "$INSTALL" ] && [ "$resolved" != "$old_boot" ] && [ "$resolved" != "$SYSTEM" ]; then
		fail "$CAUSE_SUPERSEDED" || return
	fi
	repair_files || return
	each_file warn_if_out_of_reach
}

# ---- Phase: committing ----

commit_and_exit() {
	local with_files="${entries:+1}"
	record "$KEY_PHASE" "$PHASE_COMMITTING"
	release_room
	if [ -n "$ARMED_BY" ]; then accept_trial_boot; fi
	if [ -z "$INSTALL" ]; then
		mark_committed ''
	elif ! install_system; then
		record_disks
		restore_profile
		exit_failed
	fi
	keep_files
	if [ -n "$INSTALL" ]; then sync_boot ${with_files:+store}; fi
	if [ -n "$ARMED_BY" ]; then close_trial_boot; fi
	if [ -n "$cause" ]; then
		record_disks
		exit_with "$RESULT_LEFT"
	fi
	if [ -n "$ACTIVATE" ]; then true >"$UNCONFIRMED"; fi
	exit_with "$RESULT_KEPT"
}

# ---- Phases: rolling-back and stuck ----

# switch_back SYSTEM tries more than once, since switch-to-configuration can die midway. It fails if the switch never
# got to its end, or if someone else has switched meanwhile.
switch_back() {
	local pause
	if has_systemd && ! ask systemctl is-active --quiet dbus.socket && ! in_emergency_mode; then restart_bus; fi
	for pause in 0 1 3; do
		if [ $pause != 0 ]; then
			sleep $pause
			if [ -n "$lock_taken" ]; then ask flock /run/nixos/switch-to-configuration.lock true; fi
			if in_emergency_mode || switched_by_another; then return 1; fi
			restart_bus
		fi
		# Checks that guard the way forward must not bar the way back.
		run_logged env NIXOS_NO_CHECK=1 "$1/bin/switch-to-configuration" test
		read_switch
		if [ "$exit_code" = 4 ] && [ -z "$failed$user_failed" ]; then failed=$(failing_units); fi
		if switch_finished; then return 0; fi
		if [ -n "$timed_out" ]; then return 1; fi
	done
	return 1
}

restore_sudoers() {
	local copy="$job/file-sudoers"
	[ -f "$copy" ] || return 0
	if [ -f /etc/sudoers ] && [ "$(sha256sum </etc/sudoers)" = "$(sha256sum <"$copy")" ]; then return 0; fi
	echo "putting /etc/sudoers back"
	cp -p "$copy" /etc/sudoers.cloudless && mv -f /etc/sudoers.cloudless /etc/sudoers
}

# is_locked_out succeeds if no new login gets in. A job that failed by itself has not asked for one yet.
is_locked_out() {
	if [ -n "$AWAIT" ] && [ -z "$awaited" ]; then await_decision "$PHASE_STUCK" "$CONFIRM_SECONDS"; fi
	[ -n "$locked_out" ]
}

# restore_system switches back, and restarts the host if that is the only way to let the deployer in again.
restore_system() {
	local previous="${old_running:-$old_boot}" stuck=''
	if [ -z "$previous" ]; then
		incomplete=1
		return
	fi
	switch_back "$previous" || stuck=1
	if switched_by_another; then return; fi
	if [ -z "$stuck" ] && [ "$exit_code" != 0 ]; then
		# A service may have failed only because the new system had deleted its secret.
		each_file restore_lost_file
		if [ -n "$files_late" ]; then switch_back "$previous" || stuck=1; fi
	fi
	restore_sudoers || incomplete=1
	if [ -n "$stuck" ] || { [ -n "$script_failed" ] && [ "$exit_code" != 0 ]; }; then incomplete=1; fi
	[ "$CURRENT_SYSTEM" -ef "$previous" ] || incomplete=1
	# The boot entry is still the old one.
	if in_emergency_mode || { [ -n "$stuck" ] && [ -n "$old_boot" ] && is_locked_out; }; then
		incomplete=1
		record "$KEY_RESTARTING"
		unlocked restart_host </dev/null
	fi
}

roll_back_and_exit() {
	local depth=visible result="$RESULT_ROLLED_BACK"
	record "$KEY_PHASE" "$PHASE_ROLLING_BACK"
	if mv "$job/rollback-room" "$job/rollback-log"; then exec 1<>"$job/rollback-log" 2>&1; fi
	release_room
	each_line "$entries" on_entry undo_file hidden || depth=hidden
	note_invocations
	if [ -n "$switched" ] && ! switched_by_another; then restore_system; fi
	if switched_by_another; then result=$RESULT_SUPERSEDED; fi

	# The old system may have mounted a disk again that has a stage on it.
	if each_line "$entries" on_entry undo_file $depth; then close_journal "$JOURNAL"; else incomplete=1; fi
	if [ "$result" = "$RESULT_ROLLED_BACK" ]; then
		each_file restore_lost_file || incomplete=1
		if [ -z "$incomplete" ]; then record "$KEY_RESTORED"; fi
		# A job that activated the running system again has marked that very system.
		if [ -z "$incomplete" ] && [ -n "$switched" ]; then echo "$old_unconfirmed" >"$UNCONFIRMED"; fi
	fi
	if [ -n "$switched$restarted" ]; then restart_dependants; fi
	exit_with "$result"
}

# exit_failed ends a job that has failed. Without ROLLBACK, what has reached the running system stays.
exit_failed() {
	record_disks
	if [ -n "$ARMED_BY" ]; then restart_into_fallback_and_exit; fi
	if [ -n "$ROLLBACK" ] || [ -z "$switched$restarted" ]; then roll_back_and_exit; fi
	blank_removed_files
	mark_committed ''
	keep_files
	exit_with "$RESULT_LEFT"
}

# A shutdown leaves no time for more than the files, and needs no more: the boot entry is still the old one.
on_shutdown() {
	each_line "$entries" on_entry undo_file hidden && close_journal "$JOURNAL"
	delete_all "$job/file-*"
	exit
}

main() {
	umask 022
	exec 1<>"$job/log" 2>&1 5<>"$job/status" 6<>"$job/decision" 7>>"$job/working" 8>>"$job/running" 9>>"$RUN_DIR/lock"
	flock 7 && flock 8 || exit
	if [ -s "$job/status" ]; then
		# A deployer has asked before we started, and was told that we never will.
		delete_all "$job/file-*"
		exit
	fi
	# launch.sh took this room for the record.
	true >"$job/status-room"
	record "$KEY_PHASE" "$PHASE_PREPARING"
	echo 1<>"$job/ready"

	prepare
	if [ -n "$ROLLBACK" ]; then trap on_shutdown TERM; fi
	if [ -n "$FALLBACK" ]; then boot_on_trial_and_exit; fi
	try_out || exit_failed
	if [ -n "$ARMED_BY" ]; then
		await_end_of_boot || exit_failed
		await_decision "$PHASE_TRIAL" "$(boot_seconds_left)" || exit_failed
	elif [ -n "$AWAIT" ]; then
		await_decision "$PHASE_TRIAL" "$CONFIRM_SECONDS" || exit_failed
	fi
	check_again || exit_failed
	trap - TERM
	commit_and_exit
}

shift
case ${1-} in
'') main ;;
uncover) "$@" ;;
*)
	# A unit or an init has started us, with a PATH of its own.
	read -r PATH <"$job/path"
	export PATH
	"$1"
	;;
esac
