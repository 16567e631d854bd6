# shellcheck shell=dash source-path=SCRIPTDIR
# Prints the beginning of each secret, and a line break after it. It changes nothing.
#
# Arguments: BYTES PATH..., the most that is read of one file, and the secrets that lie outside SECRETS_DIR.

. ./common.sh

print_secret() {
	if [ -f "$1" ]; then head -c "$bytes" <"$1" && echo; fi
}

bytes=$1
shift
each_path print_secret "$SECRETS_DIR/*"
each_path print_secret "$SECRETS_DIR/.*"
for path; do print_secret "$path"; done
exit 0
