# shellcheck shell=dash
# Prints the files from which the deployer works out what a switch would do, for report.sh. It changes nothing.

# say_parts KEY SYSTEM NAME... tells each of these parts of a system by a link's target, or by a file's digest.
say_parts() {
	local key="$1" system="$2" name value
	shift 2
	for name; do
		if [ -L "$system/$name" ]; then
			say "$key" "$name" "$(readlink "$system/$name")"
		elif [ -f "$system/$name" ] && value=$(sha256sum <"$system/$name"); then
			say "$key" "$name" "${value%% *}"
		fi
	done
}

# add_listed_file NAME adds a regular file or a masked one to files. No unit has white space in its name.
add_listed_file() {
	case $1 in *[[:space:]]*) return 0 ;; esac
	if [ -f "$1" ] || [ "$1" -ef /dev/null ]; then files="$files $1"; fi
}

say_listed_name() {
	case $1 in *[[:space:]]*) ;; *) say "$KEY_LISTED_NAME" "$1" ;; esac
}

pack() {
	if has gzip; then gzip; else cat; fi
}

# say_listed_files NAME... prints the files in columns, so that hundreds of them take only a few processes.
# shellcheck disable=SC2046,SC2059 # a word is a value, and the keys hold no %
say_listed_files() {
	local IFS='
'
	printf "$KEY_LISTED_FILE %s\\n" "$@"
	printf "$KEY_LISTED_PATH %s\\n" $(realpath "$@")
	printf "$KEY_LISTED_SIZE %s\\n" $(stat -L -c %s "$@")
	printf "$KEY_LISTED_TEXT %s\\n" $(cat "$@" | pack | head -c "$LISTING_BYTES" | base64 -w 4096)
}

# list_system SYSTEM runs in a shell of its own, since it changes the folder.
# shellcheck disable=SC2086 # lists of words
list_system() (
	files=''
	cd "$1" || return 0
	say "$KEY_LISTED" "$1"
	say_parts "$KEY_LISTED_PART" . $ALL_PARTS
	each_path say_listed_name "$NAME_PATTERNS"
	each_path add_listed_file "$TEXT_PATTERNS"
	if [ -n "$files" ]; then say_listed_files $files; fi
)
