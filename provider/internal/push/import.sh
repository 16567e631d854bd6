#!/bin/sh
# Turns the deployer's chunks into one stream of imports for the store.
# An argument names another function to read that stream.
#
# Instructions, one a line, each but load and end followed by BYTES bytes:
#   raw BYTES          a part of the stream
#   zstd BYTES         the same, compressed
#   skip BYTES         filler that measures the link
#   bases BYTES        asks the store for old archives, which the next instructions use:
#     load BYTES OFFSET  copies the next bytes of those archives into the window
#     patch BYTES        a part of the stream, as a compressed patch against the window
#     end
#
# zstd holds back output until its input ends, so each chunk gets its own.

# Files without a name vanish with this process, however it ends.
window=/proc/self/fd/5
request=/proc/self/fd/6

open_files() {
	file=$(mktemp) && exec 5<>"$file" && rm "$file" &&
		file=$(mktemp) && exec 6<>"$file" && rm "$file"
}

# Standard input is the old archives, and the instructions are on descriptor 7.
apply_patches() {
	# Page faults are most of what a patch costs, and with huge pages there are few.
	export GLIBC_TUNABLES=glibc.malloc.hugetlb=1
	while read -r instruction bytes offset <&7; do
		case $instruction in
		load) copy_bytes "$bytes" of=$window seek="$offset" oflag=seek_bytes conv=notrunc ;;
		patch) copy_bytes "$bytes" <&7 | zstd -dq | zstd -dq --patch-from=$window ;;
		*) return 0 ;;
		esac || return
	done
}

# The next $1 bytes ask the store for the old archives. Its answer begins with a hello of 16 bytes.
apply_deltas() {
	open_files && copy_bytes "$1" of=$request || return
	nix-store --serve <$request | { copy_bytes 16 >/dev/null && apply_patches; }
}

unpack() {
	exec 7<&0
	while read -r instruction bytes; do
		case $instruction in
		raw) copy_bytes "$bytes" ;;
		skip) copy_bytes "$bytes" >/dev/null ;;
		zstd) copy_bytes "$bytes" | zstd -dq ;;
		bases) apply_deltas "$bytes" ;;
		esac || kill -TERM 0
	done
}

identify $$
unpack | "${1:-serve}"
