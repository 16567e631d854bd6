#!/bin/sh
# Put before import.sh, whose stream it then reads in place of the store. That stream
# is parts of old archives, each after a line "SIZE COUNT": so many blocks of that size.
# The answer to each part is a zstd frame, with a line for each block that has its CRC.

# cksum gives one sum a file, so each of $2 blocks of $1 bytes becomes a file.
sum_blocks() {
	copy_bytes $(($1 * $2)) | split -a 3 -b "$1" &&
		cksum x* >sums &&
		cut -d ' ' -f 1 sums | zstd -1q
}

# The files are small and many, so they are in memory where that is possible.
enter_folder() {
	folder=$(mktemp -d -p /dev/shm 2>/dev/null || mktemp -d) || return
	trap 'trap "" HUP PIPE TERM; cd / && rm -rf "$folder"' EXIT
	cd "$folder" || return
}

checksum() {
	trap 'exit 1' HUP PIPE TERM
	if ! enter_folder; then
		kill -TERM 0
		exit 1
	fi
	# Other locales may sort the names of the files differently from split.
	export LC_ALL=C
	files=0
	while read -r size count; do
		# Overwriting a file takes half as long as deleting and making it.
		if [ "$count" -lt "$files" ]; then rm -f x*; fi
		files=$count
		sum_blocks "$size" "$count" || kill -TERM 0
	done
}
