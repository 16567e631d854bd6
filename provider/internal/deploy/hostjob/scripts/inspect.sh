# shellcheck shell=dash source-path=SCRIPTDIR
# Reports what the host runs. It changes nothing.
#
# Arguments: those of answer_query.

. ./report.sh

answer_query "$@"
