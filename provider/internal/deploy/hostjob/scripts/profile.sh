# shellcheck shell=sh
# shellcheck disable=SC2034,SC2154 # a fragment; a test checks the joined scripts in full
# The system profile, its generations and the boot loader, as one transaction.

# set_aside_generations takes all but the newest keep_generations out of the profile
# folder. They stay GC roots, and come back if the boot loader fails. Doing this
# first lets one run of the boot loader both free /boot and add the new entry.
set_aside_generations() {
	[ "$keep_generations" -gt 0 ] || return 0
	mkdir -p "$roots/pruned" || return
	current=$(readlink "$profile")
	list_generations
	room=$((keep_generations - 1))
	# shellcheck disable=SC2086 # one number a line
	for number in $(printf '%s\n' $generations | sort -rn); do
		if [ "${current##*/}" = "system-$number-link" ]; then
			continue
		elif [ $room -gt 0 ]; then
			room=$((room - 1))
		else
			mv "$profile-$number-link" "$roots/pruned/" || return
		fi
	done
}

report_disks() {
	for folder in /boot /nix/var/nix; do
		[ -d "$folder" ] || continue
		df -Pk "$folder" | {
			read -r _
			read -r _ _ _ free _ mount && record disk "$free $mount"
		}
	done
}

install_system() {
	old_link=$(readlink "$profile")
	list_generations
	old_generations=$generations
	cause=profile
	if [ "$old_boot" != "$system" ]; then
		limited nix-env --profile "$profile" --set "$system" || return
	fi
	set_aside_generations || return
	cause=boot-loader
	if [ -n "$activate" ]; then
		# The checks have passed once, before activation.
		limited env NIXOS_NO_CHECK=1 "$target/bin/switch-to-configuration" boot || return
	else
		limited "$target/bin/switch-to-configuration" boot || return
	fi
	sync_boot
}

# sync_boot flushes a separate /boot; switch-to-configuration flushes only the store's file system.
sync_boot() {
	# shellcheck disable=SC2046 # two numbers
	set -- $(stat -c %d /nix/store /boot 2>/dev/null)
	if [ $# = 2 ] && [ "$1" != "$2" ]; then sync -f /boot; fi
	return 0
}

# old_boot_entry sets entry to what the boot loader started before: the profile, or its running specialisation.
old_boot_entry() {
	entry=$old_boot
	set +f
	for specialisation_link in "$old_boot"/specialisation/*; do
		if same_file "$specialisation_link" "$old_running"; then entry=$old_running; fi
	done
	set -f
}

restore_profile() {
	if [ -n "$old_link" ]; then
		[ "$(readlink "$profile")" = "$old_link" ] || ln -sfn "$old_link" "$profile"
	elif [ -L "$profile" ]; then
		rm -f "$profile"
	fi
	list_generations
	for number in $generations; do
		listed "$number" "$old_generations" || rm -f "$profile-$number-link"
	done
	for number in $old_generations; do
		link=$roots/pruned/system-$number-link
		if [ -L "$link" ]; then mv "$link" "$profile-$number-link"; fi
	done
	if [ "$cause" = boot-loader ] && [ -n "$old_boot" ]; then
		old_boot_entry
		limited env NIXOS_NO_CHECK=1 "$entry/bin/switch-to-configuration" boot || record boot-entry-uncertain
	fi
}
