# shellcheck shell=dash source-path=SCRIPTDIR disable=SC2154 # common.sh sets $jobs
# Usage: end HASH
# Ends the jobs for the store path with that hash, or all jobs if it is empty, and waits until they are gone.
for folder in "$jobs/$1"*.*; do
	# A job that has just ended has no such file, and needs nothing more.
	{ end_job "$folder" && flock --wait 30 --shared 3; } 2>/dev/null 3<"$folder/alive"
done
exit 0
