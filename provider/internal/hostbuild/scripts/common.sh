#!/bin/sh
# Put before each of the other scripts, which all run as root.
#
# A job builds one store path and keeps it from the garbage collector. Its folder is $jobs/HASH.ID, HASH being
# that of the path, and holds:
#   job       its script
#   pid       its process group
#   alive     locked until the job ends
#   building  locked until the build ends
#   status    Nix's exit status; empty during the build, and after one that was stopped
#   log       Nix's output
#   result    the GC root
#   seen      touched by whoever follows the job
# Folders are made, opened and removed only under $jobs/lock.
set -u
umask 022
# shellcheck disable=SC2034 # The other scripts use it.
jobs=/run/cloudless-build

is_locked() {
	! flock --nonblock --shared "$1" true
}

# Usage: end_job FOLDER
# The job removes its folder itself, a moment later.
end_job() {
	if is_locked "$1/alive"; then kill -TERM "-$(cat "$1/pid")"; fi
}

# Usage: use_store ROOT
# Points Nix at the store on the disk that is mounted at ROOT. An empty ROOT leaves it at the host's own.
use_store() {
	if [ -n "$1" ]; then export NIX_REMOTE="local?root=$1"; fi
}
