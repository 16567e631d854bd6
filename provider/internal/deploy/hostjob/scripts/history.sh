# shellcheck shell=dash source-path=SCRIPTDIR
# Prints the lasting record of each job as a report, oldest first. It changes nothing.

. ./report.sh

report_record() {
	local name="${1##*/}"
	if is_locked "$RUN_DIR/jobs/${name#*-}/running"; then say "$KEY_ALIVE"; fi
	# A power cut can leave zeros at the end of a file, or a line without its end.
	tr -d '\0' <"$1"
	echo
	say "$KEY_END"
}

each_path report_record "$HISTORY_DIR/*"
