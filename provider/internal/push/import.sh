#!/bin/sh
# Turns the deployer's parcels into one stream of imports for the store.
#
# Instructions, one a line, each but load and end followed by BYTES bytes:
#   raw BYTES          a part of the stream
#   skip BYTES         filler that measures the link
#   zstd BYTES         the same, compressed
#   bases BYTES        asks the store for old archives, which the next instructions use:
#     load BYTES OFFSET  copies the next bytes of those archives into the window
#     patch BYTES        a part of the stream, as a compressed patch against the window
#     end
#
# zstd holds back output until its input ends, so each parcel gets its own.

# Files without a name vanish with this process, however it ends.
window=/proc/self/fd/5
wanted=/proc/self/fd/6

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
		load) take "$bytes" of=$window seek="$offset" oflag=seek_bytes conv=notrunc ;;
		patch) take "$bytes" <&7 | zstd -dq | zstd -dq --patch-from=$window ;;
		*) return 0 ;;
		esac || return
	done
}

unpack() {
	exec 7<&0
	while read -r instruction bytes; do
		case $instruction in
		raw) take "$bytes" ;;
		skip) take "$bytes" >/dev/null ;;
		zstd) take "$bytes" | zstd -dq ;;
		bases) open_files && take "$bytes" of=$wanted && nix-store --serve <$wanted | { take 16 >/dev/null && apply_patches; } ;;
		esac || kill -TERM 0
	done
}

identify $$
unpack | serve
