# shellcheck shell=dash source-path=SCRIPTDIR
# Reports on a job that another session started.
#
# Arguments: ID DECISION
# With a decision it waits for the end of the job. With an empty one it also reports when the job waits for one.

. ./report.sh

say "$KEY_WAITING"
if [ -z "$2" ]; then
	report_job "$1" working
else
	decide "$1" "$2"
	report_job "$1" running
fi
