# shellcheck shell=dash source-path=SCRIPTDIR disable=SC2154 # common.sh sets $jobs
# Usage: follow JOB_SCRIPT ROOT OUTPUT TARGET ID OFFSET [FILE]...
# Follows the job that makes OUTPUT, from OFFSET of its log if it is the job ID. Where there is none, it starts the
# job ID, which builds TARGET unless OUTPUT is valid. With an empty TARGET nothing is built.
# protocol.go describes what it prints.
job_script=$1
root=$2
output=$3
target=$4
id=$5
offset=$6
shift 6

name=${output##*/}
hash=${name%%-*}
log=/proc/self/fd/4
# A follower that is further behind than this skips ahead, so that a slow link does not hold up the deploy.
max_message_bytes=$((256 * 1024))

remove_dead_jobs() {
	for other in "$jobs"/*.*; do
		if [ -d "$other" ] && ! is_locked "$other/alive"; then rm -rf "$other"; fi
	done
}

# Sets folder to the job ID or to one that still builds OUTPUT. The failure of any other job is no answer to this
# run: its cause may have been cured since.
find_job() {
	folder=$jobs/$hash.$id
	if [ -d "$folder" ]; then return; fi
	for folder in "$jobs/$hash".*; do
		if [ -d "$folder" ] && is_locked "$folder/building"; then return; fi
	done
	return 1
}

# Fails if OUTPUT is not valid. Asking and rooting in one step leaves the garbage collector no moment between.
root_output() (
	use_store "$root"
	nix-store --realise "$output" --add-root "$folder/result" --option substitute false >/dev/null 2>&1
)

detach() {
	if [ -d /run/systemd/system ]; then
		# A unit of its own outlives sshd and the login session. It must also outlive a builder that runs out of memory.
		# With KillMode=mixed only the job hears of a stop at first, so Nix does not take that for a failed builder.
		systemd-run --unit="cloudless-build-$id" --description="Cloudless build of ${name#*-}" \
			--collect --quiet --no-ask-password --property=OOMPolicy=continue --property=KillMode=mixed \
			--setenv=PATH="$PATH" "$@"
	else
		setsid "$@" >/dev/null 2>&1 &
	fi
}

start_job() {
	folder=$jobs/$hash.$id
	mkdir "$folder" || exit
	if root_output; then
		target=
		had_output=yes
	elif [ -z "$target" ]; then
		rm -rf "$folder"
		echo absent
		exit 0
	fi
	touch "$folder/log" "$folder/status" "$folder/seen" &&
		printf %s "$job_script" >"$folder/job" &&
		mkfifo "$folder/ready" || exit
	exec 3<>"$folder/ready"
	detach /bin/sh "$folder/job" "$folder" "$root" "$output" "$target" </dev/null 3>&- 7>&- || exit
	if ! timeout 60 head -n 1 <&3 >/dev/null; then
		echo "the build did not start within a minute" >&2
		exit 1
	fi
	exec 3>&-
	for other in "$jobs/$hash".*; do
		if [ "$other" != "$folder" ]; then end_job "$other"; fi
	done
}

# Usage: send_log KIND START
# Sends the log from START to its present end, and sets offset to that end.
send_log() {
	offset=$(stat -L -c %s $log) || exit
	start=$2
	if [ $((offset - start)) -gt $max_message_bytes ]; then start=$((offset - max_message_bytes)); fi
	echo "$1 $start $((offset - start))"
	dd if=$log bs=64K skip="$start" count=$((offset - start)) iflag=skip_bytes,count_bytes status=none || exit
}

# Under ROOT, a link to another store path would be looked up in the wrong store, so there it counts as it is.
has_file() {
	[ -e "$root$output/$1" ] || { [ -n "$root" ] && [ -L "$root$output/$1" ]; }
}

describe_output() {
	index=0
	for file; do
		if has_file "$file"; then echo "has $index"; fi
		index=$((index + 1))
	done
	if [ -f "$root$output/system" ]; then echo "platform $(head -c 100 "$root$output/system" | head -n 1)"; fi
}

echo "machine $(uname -m)"
mkdir -p "$jobs" && exec 7>"$jobs/lock" && flock 7 || exit
remove_dead_jobs
had_output=no
find_job || start_job
# Open files can still be read when the job ends and removes them.
exec 4<"$folder/log" 5<"$folder/status" 6<"$folder/building" 7>&-

if [ "${folder##*.}" != "$id" ]; then offset=0; fi
if [ $had_output = no ]; then echo "job ${folder##*.}"; fi
building=yes
while [ $building = yes ]; do
	if flock --wait 1 --shared 6; then building=no; fi
	touch -c "$folder/seen"
	# An empty message goes out too: a write is what ends this session if its link is lost.
	send_log log "$offset"
done

read -r status <&5
if [ "$status" = 0 ]; then
	describe_output "$@"
	echo built
else
	send_log tail 0
	echo "failed $status"
fi
