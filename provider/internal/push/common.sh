#!/bin/sh
# Put before each of the other scripts.
set -u
trap 'exit 1' TERM

# Names a process so that a later one with the same ID is not mistaken for it.
identify() {
	echo "$1:$(cut -d ' ' -f 22 "/proc/$1/stat" 2>/dev/null)"
}

# Copies exactly $1 bytes of standard input, and reads no further.
take() {
	count=$1
	shift
	dd bs=128K count="$count" iflag=fullblock,count_bytes status=none "$@"
}

# Whatever feeds the store may be waiting for the deployer, so a failure ends the whole group.
serve() {
	nix-store --serve --write "$@" || kill -TERM 0
}
