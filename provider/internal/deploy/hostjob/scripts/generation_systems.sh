# shellcheck shell=dash source-path=SCRIPTDIR
# Prints the number and the system of each generation, one a line. It changes nothing.

. ./common.sh

list_generations
for number in $generations; do
	resolve "$PROFILE-$number-link"
	if [ -n "$resolved" ]; then printf '%s %s\n' "$number" "$resolved"; fi
done
