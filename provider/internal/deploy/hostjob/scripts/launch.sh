# shellcheck shell=sh
# shellcheck disable=SC2034,SC2154 # a fragment; a test checks the joined scripts in full
# Takes a job from standard input, starts its supervisor and reports when
# activation has ended. It follows inspect.sh in one session, to save a round trip.
#
# Input: a line with the job's ID; for each part a line "NAME SIZE" and that many
# bytes; then the line "start". Input that ends early starts nothing.

read -r id || exit 0
job=$run/jobs/$id
for program in flock setsid timeout mkfifo dd nix-env; do
	has $program && continue
	echo "$program: not found" >&2
	exit 127
done

umask 077
mkdir -p "$job" && cd "$job" || exit
trap 'cd / && rm -rf "$job"' EXIT
trap 'exit 1' HUP PIPE TERM
while :; do
	read -r name size || exit
	case $name:$size in
	start:) break ;;
	*:0) : >"$name" ;;
	*) dd of="$name" bs="$size" count=1 iflag=fullblock 2>dd-log || {
		cat dd-log >&2
		exit 1
	} ;;
	esac
done
mkfifo ready decision || exit
exec 3<>ready
trap - EXIT HUP PIPE TERM
cd / || exit

if has_systemd; then
	# A unit of its own outlives sshd, the login session and, having no dependencies,
	# emergency mode. KillMode spares what an activation leaves running.
	systemd-run --unit="cloudless-deploy-$id" --description="Cloudless deployment" \
		--collect --quiet --no-ask-password --property=KillMode=process \
		--property=DefaultDependencies=no --property=IgnoreOnIsolate=yes \
		--setenv=PATH="$PATH" /bin/sh "$job/supervisor" "$job" </dev/null 3>&- || {
		rm -rf "$job"
		exit 1
	}
else
	setsid /bin/sh "$job/supervisor" "$job" </dev/null >/dev/null 2>&1 3>&- &
fi
timeout 60 head -n 1 <&3 >/dev/null
exec 3>&-
echo waiting
report_job "$job" activating
read -r decision || exit 0
if [ -p "$job/decision" ]; then echo "$decision" 1<>"$job/decision"; fi
report_job "$job" running
