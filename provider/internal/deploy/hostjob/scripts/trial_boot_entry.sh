# shellcheck shell=dash
# shellcheck disable=SC2154 # supervisor.sh, which includes this file, sets them
# The boot loader's entry for a trial boot.
#
# NixOS's boot loaders list every profile in system-profiles. So the new system goes there, and the old system's own
# installer writes an entry for it while staying the default. GRUB or systemd-boot is then told to boot that entry once.

# GRUB lists only profiles whose names are made of word characters.
readonly trial_name=cloudless_trial
readonly trial_profile="${PROFILE%/*}/system-profiles/$trial_name"
# The installer of systemd-boot leaves an entry of this name alone, and no pattern for the default matches it.
readonly trial_entry=cloudless-trial.conf
# Room in the boot partition, given back when the menu must be written without the entry.
readonly boot_reserve=.cloudless-reserve boot_reserve_bytes=262144

# The boot loader of the trial, and the folder that holds its files.
trial_loader='' boot_folder=''

find_boot_folder() {
	trial_loader=$(loader_of "$FALLBACK")
	boot_folder=/boot
	if [ "$trial_loader" = systemd-boot ]; then boot_folder=$(bootctl --print-boot-path); fi
}

# write_trial_entry SYSTEM has the fallback write its menu, with an entry for SYSTEM.
write_trial_entry() {
	head -c $boot_reserve_bytes /dev/zero >"$boot_folder/$boot_reserve" &&
		mkdir -p "${trial_profile%/*}" &&
		run_logged nix-env --profile "$trial_profile" --set "$1" &&
		write_boot_entry "$FALLBACK" NIXOS_NO_CHECK=1
}

note_if_entry_of_fallback() {
	local key value
	while read -r key value; do
		if [ "$key" = options ] && listed "init=$FALLBACK/init" "$value"; then found=1; fi
	done <"$1"
}

# menu_has_fallback succeeds if the fallback got an entry. GRUB always has one for its default. systemd-boot lists only
# the newest configurationLimit generations, and if the fallback is older, the newest stays the default.
menu_has_fallback() {
	local found=''
	[ "$trial_loader" = systemd-boot ] || return 0
	each_path note_if_entry_of_fallback "$boot_folder/loader/entries/nixos-*.conf"
	[ -n "$found" ]
}

# renew_fallback makes the fallback, at which the profile points, the newest generation too.
renew_fallback() {
	resolve "$PROFILE"
	run_logged nix-env --profile "$PROFILE" --set "$resolved" && write_boot_entry "$FALLBACK" NIXOS_NO_CHECK=1 || return
	if menu_has_fallback; then return 0; fi
	echo "the menu of systemd-boot has no entry for $FALLBACK"
	return 1
}

# drop_trial_entry leaves the next run of a boot loader's installer nothing to list, and room to write its menu.
drop_trial_entry() {
	if [ -n "$boot_folder" ]; then rm -f "$boot_folder/$boot_reserve" "$boot_folder/loader/entries/$trial_entry"; fi
	rm -f "$trial_profile"
	delete_all "$trial_profile-*-link"
	rmdir "${trial_profile%/*}" 2>/dev/null
	return 0
}

# set_next_grub_entry [TITLE] rewrites GRUB's environment block, since NixOS does not put grub-editenv on the PATH.
# The block is a header and NAME=VALUE lines, filled up to 1,024 bytes with "#".
set_next_grub_entry() {
	local block="$boot_folder/grub/grubenv" line
	{
		echo "# GRUB Environment Block"
		if [ $# != 0 ]; then printf 'next_entry=%s\n' "$1"; fi
		if [ -f "$block" ]; then
			while IFS= read -r line; do
				case $line in '#'* | next_entry=*) ;; *) printf '%s\n' "$line" ;; esac
			done <"$block"
		fi
		head -c 1024 /dev/zero | tr '\0' '#'
	} | head -c 1024 >"$RUN_DIR/grubenv" || return
	# Writing over the old block needs no free room.
	dd if="$RUN_DIR/grubenv" of="$block" conv=notrunc,fsync status=none
}

# grub_submenu prints the title of the profile's submenu, which starts with the name of the distribution.
grub_submenu() {
	local line
	while read -r line; do
		case $line in "submenu \""*"Profile '$trial_name'\""*) ;; *) continue ;; esac
		line=${line#*\"}
		printf '%s\n' "${line%%\"*}"
		return
	done <"$boot_folder/grub/grub.cfg"
	echo "the menu of GRUB has no entry for the profile $trial_name" >&2
	return 1
}

# take_over_entry FILE turns an entry of systemd-boot into ours, if it is the profile's. The installer has taken the
# kernel's parameters from boot.json, and so has missed those of the trial.
take_over_entry() {
	local key value
	read -r key value <"$1"
	case $key:$value in title:*"[$trial_name]") ;; *) return 0 ;; esac
	while read -r key value; do
		if [ "$key" = options ]; then
			value="init=$(readlink -f "$trial_profile/init") $(cat "$trial_profile/kernel-params")"
		fi
		printf '%s %s\n' "$key" "$value"
	done <"$1" >"${1%/*}/$trial_entry" && rm "$1"
}

# choose_trial_entry makes the entry the one that boots next, and only then.
choose_trial_entry() {
	local submenu
	if [ "$trial_loader" = GRUB ]; then
		submenu=$(grub_submenu) && set_next_grub_entry "$submenu>0"
		return
	fi
	each_path take_over_entry "$boot_folder/loader/entries/nixos-*.conf"
	if [ ! -s "$boot_folder/loader/entries/$trial_entry" ]; then
		echo "the menu of systemd-boot has no entry for the profile $trial_name"
		return 1
	fi
	sync -f "$boot_folder" && run_logged bootctl set-oneshot "$trial_entry"
}

# choose_default_entry takes that choice back. A boot loader does so itself when it boots the entry.
choose_default_entry() {
	case $trial_loader in
	GRUB) set_next_grub_entry ;;
	systemd-boot) ask bootctl set-oneshot '' ;;
	esac
}
