#!/bin/sh
# Usage: format.sh DISK SEQUENCE BYTES LABEL UUID
# Makes an ext4 file system on a disk that inspect.sh has described, if every byte of the disk is zero.
set -eu
disk=$1
sequence=$2
bytes=$3
label=$4
uuid=$5
device=/dev/$disk

# These statuses are known to datadisk.go.
holds_data=3
changed=4
lacks_mkfs=5

fail() {
  echo "$1" >&2
  exit 1
}

# Usage: is_all_zeros DD_OPERAND...
# With conv=sparse, dd writes only the blocks that are not all zeros, and every write to /dev/full fails.
# That takes a tenth of the processor time of a comparison with /dev/zero.
is_all_zeros() {
  LC_ALL=C dd "$@" of=/dev/full bs=4M conv=sparse,nocreat 2>&1
}

# A name can pass to a disk that is attached later; the sequence number cannot.
check_same_disk() {
  [ "$(cat "/sys/block/$disk/diskseq" 2>/dev/null)" = "$sequence" ] || exit $changed
  [ "$(cat "/sys/block/$disk/size" 2>/dev/null)" = $((bytes / 512)) ] || exit $changed
}

command -v mkfs.ext4 >/dev/null || exit $lacks_mkfs
if printf '\0x' | is_all_zeros >/dev/null; then
  fail "This host's dd or /dev/full does not notice data, so no disk can be shown to be blank."
fi

# The script of an interrupted apply may still be running, and may finish the job.
exec 9>/run/cloudless-format.lock
flock 9
check_same_disk
if [ "$(blkid --probe --output value --match-tag UUID "$device")" = "$uuid" ]; then
  exit 0
fi

# Encrypted or raw data has no signature, so only reading all of the disk shows that it is blank.
# Reading past the page cache leaves that to the host's services.
if ! messages=$(is_all_zeros if="$device" iflag=direct); then
  case $messages in
  *"No space left"*) exit $holds_data ;;
  *) fail "$messages" ;;
  esac
fi
check_same_disk

# If the deployer has gone during the read, this write ends the script.
echo blank
# Without -F, mkfs.ext4 also refuses a disk that is in use. Its messages are held back so that no write can end it.
messages=$(mkfs.ext4 -q -L "$label" -U "$uuid" "$device" 2>&1 </dev/null) || fail "$messages"

# The link in /dev/disk/by-label must be there before anything mounts the disk.
if command -v udevadm >/dev/null; then
  udevadm trigger --action=change --settle "$device"
fi
