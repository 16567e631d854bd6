#!/bin/sh
# Starts a script with Nix on its PATH, as root if asked.
# Arguments: this text, a mark, "root" or "self", more PATH, the script, its arguments.
PATH=${PATH:+$PATH:}${4:+$4:}/run/wrappers/bin:/run/current-system/sw/bin:/nix/var/nix/profiles/default/bin
PATH=$PATH:${HOME:-/root}/.nix-profile/bin:${HOME:-/root}/.local/state/nix/profile/bin
PATH=$PATH:/nix/var/nix/profiles/system/sw/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin
export PATH
launch_text=$1
launch_mark=$2
launch_as=$3
launch_script=$5
shift 5

if [ "$launch_as" = root ] && [ "$(id -u)" != 0 ]; then
	printf '%s:sudo\n' "$launch_mark" >&2
	# On NixOS only the wrapper is setuid.
	launch_sudo=/run/wrappers/bin/sudo
	[ -x $launch_sudo ] || launch_sudo=sudo
	exec $launch_sudo -n /bin/sh -c "$launch_text" cloudless \
		"$launch_text" "$launch_mark" self "$PATH" "$launch_script" "$@"
fi

# The caller drops all output before these marks, since start-up files may print.
printf '%s:start\n' "$launch_mark"
printf '%s:start\n' "$launch_mark" >&2
exec /bin/sh -c "$launch_script" cloudless "$@"
