# shellcheck shell=dash
# shellcheck disable=SC2154 # common.sh sets resolved
# Finds out whether a system can be booted on trial, for report.sh. It changes nothing.

# fallback_for SYSTEM prints the system that the host would return to: a generation that boots as this boot did, and
# so is known to, or else the one that it would boot anyway.
fallback_for() {
	local link
	for link in "$CURRENT_SYSTEM" "$PROFILE" /run/booted-system; do
		resolve "$link"
		if [ -z "$resolved" ] || belongs_to "$resolved" "$1" || needs_reboot "$resolved"; then continue; fi
		generation_of "$resolved" >/dev/null || continue
		echo "$resolved"
		return
	done
	resolve "$PROFILE"
	belongs_to "$resolved" "$1" || echo "$resolved"
}

# grub_can_write succeeds if GRUB can clear its note of the next entry. If it cannot, it boots that entry for ever.
# It writes to the file's blocks itself, which it refuses to do through LVM, RAID or encryption, or on Btrfs or ZFS.
grub_can_write() {
	# shellcheck disable=SC2046 # two words
	set -- $(findmnt --noheadings --output FSTYPE,MAJ:MIN --target /boot/grub | tail -n 1)
	listed "${1-}" "ext2 ext3 ext4 vfat xfs" || return
	set -- "/sys/dev/block/$2"
	[ ! -d "$1/dm" ] && [ ! -d "$1/md" ] && [ ! -d "$1/../md" ]
}

# grub_menu_suits succeeds if GRUB boots an entry of a submenu once, and without asking.
grub_menu_suits() {
	local line verdict=1
	[ -f /boot/grub/grub.cfg ] || return
	while read -r line; do
		case $line in
		"save_env next_entry") verdict=0 ;;
		# The first makes each entry that boots the default, and the second puts a password on submenus.
		savedefault | "set superusers="*) return 1 ;;
		esac
	done </boot/grub/grub.cfg
	return $verdict
}

# systemd_boot_listens succeeds if systemd-boot started this boot, and can be told the next entry.
systemd_boot_listens() {
	local variables=/sys/firmware/efi/efivars
	has bootctl && [ -w $variables ] && [ -e $variables/LoaderInfo-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f ]
}

# takes_units_as_parameters SYSTEM succeeds if its systemd is of version 256 or later.
takes_units_as_parameters() {
	# shellcheck disable=SC2046 # the words of "systemd 257 (257.9)"
	set -- $("$1/systemd/bin/systemctl" --version 2>/dev/null)
	[ "${2:-0}" -ge 256 ] 2>/dev/null
}

# obstacle_to SYSTEM FALLBACK prints what rules a trial boot out, if anything does.
obstacle_to() {
	local loader system
	loader=$(loader_of "${2:-$1}")
	if ! listed "$loader" "GRUB systemd-boot"; then
		echo "$OBSTACLE_OTHER_LOADER"
		return
	fi
	for system in "$1" "$PROFILE" /run/booted-system; do
		[ "$(loader_of "$system")" != "$loader" ] || continue
		echo "$OBSTACLE_LOADER_CHANGES"
		return
	done
	if [ -z "$2" ]; then
		echo "$OBSTACLE_NO_FALLBACK"
	elif [ "$loader" = GRUB ] && ! grub_menu_suits; then
		echo "$OBSTACLE_GRUB_MENU"
	elif [ "$loader" = GRUB ] && ! grub_can_write; then
		echo "$OBSTACLE_GRUB_CANNOT_WRITE"
	elif [ "$loader" = systemd-boot ] && ! systemd_boot_listens; then
		echo "$OBSTACLE_NO_EFI_VARIABLES"
	elif ! takes_units_as_parameters "$1"; then
		echo "$OBSTACLE_OLD_SYSTEMD"
	elif [ "$(wc -c <"$1/kernel-params")" -gt "$PARAMETER_BYTES" ]; then
		echo "$OBSTACLE_LONG_PARAMETERS"
	fi
}

# report_trial_boot_prospects SYSTEM TARGET names the fallback of a trial boot, or the obstacle to one. TARGET is
# empty while the host lacks SYSTEM, and the running system then stands for it.
report_trial_boot_prospects() {
	local fallback obstacle
	if [ -n "$2" ] && needs_reboot "$2"; then say "$KEY_TARGET_NEEDS_REBOOT"; fi
	fallback=$(fallback_for "$1")
	obstacle=$(obstacle_to "${2:-$CURRENT_SYSTEM}" "$fallback")
	if [ -n "$obstacle" ]; then say "$KEY_OBSTACLE" "$obstacle"; else say "$KEY_FALLBACK" "$fallback"; fi
}
