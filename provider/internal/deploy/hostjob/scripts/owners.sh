# shellcheck shell=sh
# shellcheck disable=SC2034,SC2154 # a fragment; a test checks the joined scripts in full
# Owners that only the new system creates. switch-to-configuration makes users
# and starts their services in one run, so the files must change hands during it.

owners_unit=cloudless-owners.service
runtime_units=/run/systemd/system

owners_pending() {
	[ -s "$job/owners" ] && [ ! -e "$job/owned" ]
}

give_owners() {
	owners_status=0
	while read -r owner path; do
		chown -h "$owner" "$path" || owners_status=1
	done <"$job/owners"
	[ $owners_status = 0 ] && : >"$job/owned"
}

# watch_owners adds a unit that systemd runs after users exist and before services start:
# switch-to-configuration restarts sysinit-reactivation.target at just that point.
# A loop does the same, without that guarantee, where the unit is never started.
watch_owners() {
	if has_systemd; then
		cat >"$runtime_units/$owners_unit" <<-UNIT
			[Unit]
			Description=Give Cloudless secrets to their owners
			DefaultDependencies=no
			After=systemd-sysusers.service userborn.service
			Before=sysinit-reactivation.target $restart_units
			[Service]
			Type=oneshot
			ExecStart=-/bin/sh $job/supervisor $job owners
		UNIT
		for unit in sysinit-reactivation.target $restart_units; do
			mkdir -p "$runtime_units/$unit.wants" &&
				ln -sf "../$owners_unit" "$runtime_units/$unit.wants/$owners_unit"
		done
	fi
	(
		exec 6>&- 7>&- 8>&- 9>&-
		until give_owners 2>/dev/null; do
			kill -0 $$ && sleep 0.05 || exit
		done
	) &
	watcher=$!
}

stop_watching_owners() {
	kill "$watcher" 2>/dev/null
	wait "$watcher" 2>/dev/null
	has_systemd || return 0
	for unit in sysinit-reactivation.target $restart_units; do
		rm -f "$runtime_units/$unit.wants/$owners_unit"
		rmdir "$runtime_units/$unit.wants" 2>/dev/null
	done
	rm -f "$runtime_units/$owners_unit"
	outside systemctl daemon-reload
}
