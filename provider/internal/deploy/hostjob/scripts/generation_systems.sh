# shellcheck shell=dash source-path=SCRIPTDIR
# Prints a line for each generation: its number, its system, when it was made, and whether a rollback has left it.
# It changes nothing.

. ./common.sh

list_generations
for number in $generations; do
	resolve "$PROFILE-$number-link"
	[ -n "$resolved" ] || continue
	left=false
	if [ -e "$LEFT_DIR/$number-${resolved##*/}" ]; then left=true; fi
	say "$number" "$resolved" "$(stat -c %Y "$PROFILE-$number-link")" $left
done
