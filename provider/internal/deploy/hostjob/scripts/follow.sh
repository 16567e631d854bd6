# shellcheck shell=sh
# shellcheck disable=SC2034,SC2154 # a fragment; a test checks the joined scripts in full
# Reports on a job that another session started.
#
# Arguments: ID [confirm|reject|locked-out]
# With a decision it waits for the end of the job, else for the end of activation.

job=$run/jobs/$1
echo waiting
if [ -z "$2" ]; then
	report_job "$job" activating
else
	# Opening the pipe for reading too means that this never blocks. The first decision counts.
	if [ -p "$job/decision" ]; then echo "$2" 1<>"$job/decision"; fi
	report_job "$job" running
fi
