# shellcheck shell=dash source-path=SCRIPTDIR
# Prints a report on each of the newest generations of the system profile, newest first. It changes nothing.
#
# Arguments: COUNT

. ./report.sh

report_generation() {
	local link="$PROFILE-$1-link" system
	resolve "$link"
	system=$resolved
	[ -n "$system" ] || return 0
	say "$KEY_GENERATION_LINK" "${link##*/}"
	say "$KEY_SYSTEM" "$system"
	# As for nix-env, a generation's date is that of its link.
	say "$KEY_STARTED" "$(stat -c %Y "$link")"
	if [ -f "$system/nixos-version" ]; then say_lines "$KEY_NIXOS_VERSION" <"$system/nixos-version"; fi
	if belongs_to "$CURRENT_SYSTEM" "$system"; then say "$KEY_RUNNING"; fi
	report_closure "$system"
	say "$KEY_END"
}

list_generations
for number in $generations; do
	# The links of another profile, such as system-backup-1-link, have the same form.
	if [ -L "$PROFILE-$number-link" ]; then say "$number"; fi
done | sort -nru | head -n "$1" | while read -r number; do
	report_generation "$number"
done
