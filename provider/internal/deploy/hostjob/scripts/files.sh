# shellcheck shell=sh
# shellcheck disable=SC2034,SC2154 # a fragment; a test checks the joined scripts in full
# Secrets and values, as one transaction.
#
# Each new file waits in a private folder beside its target. Until the deployment
# is confirmed it is only mounted over the old file, so a restart brings the old
# one back with no program of ours running. Where mounts are not allowed it is
# renamed into place and the old one is kept. The journal lists those folders, so
# that the next job can undo what a restart interrupted.
#
# A file that is to be removed is put on trial as an empty one, so that the new
# login and the health checks show whether the host can do without it.

journal_format="cloudless-journal 1"

# each_staged FUNCTION calls it with stage and path set, for each line of the journal.
each_staged() {
	[ -f "$journal" ] || return 0
	each_status=0
	{
		read -r format || return 0
		if [ "$format" != "$journal_format" ]; then
			echo "$journal was written by a newer release of the provider"
			return 1
		fi
		while read -r tag path; do
			stage=${path%/*}/.cloudless-$tag
			if [ -d "$stage" ]; then "$1" </dev/null || each_status=1; fi
		done
	} <"$journal"
	return $each_status
}

# stage_file SOURCE prepares one file. It belongs to root until its owner exists.
stage_file() {
	if [ -d "$path" ]; then
		printf '%s is a folder\n' "$path"
		return 1
	fi
	mkdir -p "${path%/*}/" && mkdir -m 700 "$stage" &&
		cat "$1" >"$stage/new" && chmod "$mode" "$stage/new" || return
	if ! chown "$owner" "$stage/new" 2>/dev/null; then
		printf '%s %s\n' "$owner" "$path" >>"$job/owners"
	fi
	sync "$stage/new" "$journal" 2>/dev/null || true
}

# stage_files reads the job's table, whose lines are "KIND MODE OWNER:GROUP PATH".
stage_files() {
	[ -s "$job/files" ] || return 0
	mkdir -p "$state" || return
	# Others may pass through to a secret that they own, but not list the names.
	[ -d "$state/secrets" ] || mkdir -m 711 "$state/secrets" || return
	(umask 077 && echo "$journal_format" >"$journal") || return
	index=0
	while read -r kind mode owner path; do
		index=$((index + 1))
		case $kind in
		write) content=$job/file-$index ;;
		keep) content=$path ;;
		remove) content=/dev/null ;;
		esac
		stage=${path%/*}/.cloudless-$id-$index
		printf '%s %s\n' "$id-$index" "$path" >>"$journal" && stage_file "$content" || return
		if [ "$kind" = remove ]; then identify_file >"$stage/unwanted"; fi
	done <"$job/files"
}

# identify_file prints what changes when the file is replaced or written to.
identify_file() {
	stat -c '%i %y' "$path" 2>/dev/null
}

show_file() {
	if [ -f "$path" ] && [ ! -L "$path" ] && mount --bind "$stage/new" "$path" 2>/dev/null; then
		return 0
	fi
	if [ -e "$path" ] || [ -L "$path" ]; then
		cp -a "$path" "$stage/copy" && mv "$stage/copy" "$stage/old" || return
	else
		: >"$stage/absent"
	fi
	mv -f "$stage/new" "$path"
}

show_wanted_file() {
	[ -e "$stage/unwanted" ] || show_file
}

# blank_unwanted_file follows activation, which may have put a file of its own at that path.
blank_unwanted_file() {
	[ -e "$stage/unwanted" ] || return 0
	if [ "$(identify_file)" = "$(cat "$stage/unwanted")" ]; then
		mv "$stage/unwanted" "$stage/blanked" && show_file
	else
		if [ -e "$path" ]; then record note "$path was not deleted, because the new system has written it."; fi
		rm -rf "$stage"
	fi
}

undo_file() {
	if same_file "$path" "$stage/new"; then
		umount -l "$path" || return
	elif [ -e "$stage/old" ] || [ -L "$stage/old" ]; then
		mv -f "$stage/old" "$path" || return
	elif [ -e "$stage/absent" ]; then
		rm -f "$path" || return
	fi
	rm -rf "$stage"
}

keep_file() {
	if [ -e "$stage/blanked" ]; then
		if same_file "$path" "$stage/new"; then umount -l "$path"; fi
		rm -f "$path" || return
	elif [ -e "$stage/new" ]; then
		# A rename in another mount namespace also takes the mount away in ours,
		# so that no reader sees the old content in between.
		# shellcheck disable=SC2016 # the inner shell expands these
		unshare -m sh -c 'umount -l "$2" && mv -f "$1" "$2"' sh "$stage/new" "$path" 2>/dev/null || {
			if same_file "$path" "$stage/new"; then umount -l "$path"; fi
			mv -f "$stage/new" "$path"
		} || return
	fi
	rm -rf "$stage"
}

place_files() {
	stage_files && each_staged show_wanted_file
}

undo_files() {
	[ -e "$journal" ] || return 0
	each_staged undo_file && rm -f "$journal"
}

keep_files() {
	[ -s "$job/files" ] || return 0
	# A job that failed and is not rolled back has blanked nothing yet.
	each_staged blank_unwanted_file && each_staged keep_file && rm -f "$journal"
}
