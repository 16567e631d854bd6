# shellcheck shell=sh
# shellcheck disable=SC2034,SC2154 # a fragment; a test checks the joined scripts in full
# Reports what the host runs. It changes nothing.
#
# Arguments: SYSTEM SPECIALISATION LINK KNOWN [PATH OWNER GROUP]...
# The closure behind LINK is listed unless LINK is empty or leads to KNOWN.

group_exists() {
	case $1 in *[!0-9]*) ;; *) return 0 ;; esac
	while IFS=: read -r name _; do
		if [ "$name" = "$1" ]; then return 0; fi
	done </etc/group
	return 1
}

user_exists() {
	case $1 in *[!0-9]*) id -u "$1" >/dev/null 2>&1 ;; esac
}

# report_file PATH OWNER GROUP. An owner that does not exist yet cannot be the wrong one.
report_file() {
	if [ -L "$1" ] || [ ! -f "$1" ]; then return 0; fi
	digest=$(sha256sum <"$1") || return 0
	IFS=: read -r mode user uid group gid <<-STAT
		$(stat -c %a:%U:%u:%G:%g "$1")
	STAT
	ownership=wrong
	if [ "$2" = "$user" ] || [ "$2" = "$uid" ]; then
		if [ "$3" = "$group" ] || [ "$3" = "$gid" ]; then ownership=right; fi
	fi
	if [ $ownership = wrong ] && ! { user_exists "$2" && group_exists "$3"; }; then
		ownership=pending
	fi
	printf 'file %s %s %s %s\n' "${digest%% *}" "$mode" "$ownership" "$1"
}

report_closure() {
	paths=$(nix-store --query --requisites "$1") || return 0
	# shellcheck disable=SC2046,SC2086 # store paths hold no white space
	{
		printf 'closure-path %s\n' $paths
		printf 'closure-size %s\n' $(nix-store --query --size $paths)
	}
}

report_host
echo "machine $(uname -m)"
if [ -n "$1" ]; then
	resolve_target "$1" "$2"
	echo "target $resolved"
fi
if [ -n "$3" ]; then
	resolve "$3"
	if [ -n "$resolved" ] && [ "$resolved" != "$4" ]; then report_closure "$resolved"; fi
fi
shift 4
while [ $# -ge 3 ]; do
	report_file "$1" "$2" "$3"
	shift 3
done
echo end
