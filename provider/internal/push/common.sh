#!/bin/sh
# Put before each of the other scripts.
set -u
trap 'exit 1' TERM

# Names a process so that a later one with the same ID is not mistaken for it.
identify() {
	echo "$1:$(cut -d ' ' -f 22 "/proc/$1/stat" 2>/dev/null)"
}

# Copies exactly $1 bytes of standard input, and reads no further.
copy_bytes() {
	count=$1
	shift
	dd bs=128K count="$count" iflag=fullblock,count_bytes status=none "$@"
}

# Prints the block size, free and total blocks, and free and total inodes of the disk that holds the folder $1.
describe_disk() {
	stat -f -c '%S %a %b %d %c' "$STORE_ROOT$1" 2>/dev/null || echo 0 0 0 0 0
}

# Whatever feeds the store may be waiting for the deployer, so a failure ends the whole group.
# Nix compares its free space with min-free only every five seconds, in which a copy can fill the disk.
serve() {
	nix-store --serve --write --option min-free-check-interval 0 "$@" || kill -TERM 0
}
