# shellcheck shell=dash source-path=SCRIPTDIR
# Answers a query, takes a job from standard input, starts its supervisor, and reports when the job waits for a
# decision or has ended. It then takes a decision, and reports again. One session for all of it saves round trips.
#
# Arguments: those of answer_query.
# Input: a line with the job's ID; for each part a line "NAME SIZE" and that many bytes; the line START; and later
# a line with the decision. Input that ends before START starts nothing.

. ./report.sh

# receive_job fills the job's folder, and fails if there is no room.
receive_job() {
	local name size complaint
	mkdir -p "$job" || return
	while :; do
		read -r name size || exit
		case $name:$size in
		"$START:") break ;;
		*:0) true >"$job/$name" || return ;;
		*)
			if ! complaint=$(dd of="$job/$name" bs="$size" count=1 iflag=fullblock 2>&1); then
				printf '%s\n' "$complaint" >&2
				return 1
			fi
			;;
		esac
	done
	if [ -f "$job/supervisor.gz" ]; then gzip -d "$job/supervisor.gz" || return; fi
	# The supervisor's own files are made here, since it could not report that it has no room for them.
	for name in status live working running ../../lock; do
		true >>"$job/$name" || return
	done
	head -c "$RECORD_BYTES" /dev/zero >"$job/status-room" &&
		head -c "$LOG_BYTES" /dev/zero >"$job/log" &&
		head -c "$LOG_BYTES" /dev/zero >"$job/rollback-room" &&
		mkfifo "$job/ready" "$job/decision"
}

remove_if_ended() {
	if [ -s "$1/status" ] && ! is_locked "$1/running" && rm -rf "$1"; then result=$RESULT_STALE; fi
}

# report_no_room ends a job that did not fit. If earlier jobs take up room, it frees that and has the job sent again.
report_no_room() {
	local disk result="$RESULT_REFUSED"
	disk=$(say_disk /run)
	[ -n "$disk" ] || exit 1
	rm -rf "$job"
	each_path remove_if_ended "$RUN_DIR/jobs/*"
	say "$disk"
	say "$KEY_CAUSE" "$CAUSE_NO_ROOM"
	say "$KEY_RESULT" "$result"
	report_host
	say "$KEY_END"
	exit 0
}

start_supervisor() {
	if has_systemd; then
		# A unit of its own outlives sshd, the login session and, having no dependencies, emergency mode.
		# KillMode spares what an activation leaves running.
		systemd-run --unit="cloudless-deploy-$id" --description="Cloudless deployment" \
			--collect --quiet --no-ask-password --property=KillMode=process \
			--property=DefaultDependencies=no --property=IgnoreOnIsolate=yes \
			--setenv=PATH="$PATH" /bin/sh "$job/supervisor" "$job" </dev/null 3>&-
	else
		setsid /bin/sh "$job/supervisor" "$job" </dev/null >/dev/null 2>&1 3>&- &
	fi
}

if has gzip; then say "$KEY_GZIP"; fi
answer_query "$@"

read -r id || exit 0
job=$RUN_DIR/jobs/$id
for program in flock setsid timeout mkfifo dd tee nix-env; do
	has $program && continue
	echo "$program: not found" >&2
	exit 127
done

umask 077
trap 'rm -rf "$job"' EXIT
trap 'exit 1' HUP PIPE TERM
receive_job || report_no_room
exec 3<>"$job/ready"
trap - EXIT HUP PIPE TERM
if ! start_supervisor; then
	rm -rf "$job"
	exit 1
fi
timeout 60 head -n 1 <&3 >/dev/null
exec 3>&-
say "$KEY_WAITING"
report_job "$id" working

read -r decision || exit 0
say "$KEY_WAITING"
decide "$id" "$decision"
report_job "$id" running
