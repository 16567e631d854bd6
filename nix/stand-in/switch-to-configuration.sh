#!/bin/sh
# Stand-in for NixOS's switch-to-configuration, with its order of steps and its exit statuses.
# Each call is recorded in /var/log/switch.log. The action `init` is the stand-in's boot.
# shellcheck disable=SC1091 # the hooks are written by default.nix
set -u
export INSTALL_BOOTLOADER='@out@/bin/install-@bootLoader@.sh'
system=@out@
action=${1-}
PATH=$system/sw/bin:$PATH:/sandbox/bin:/usr/bin:/bin

fail() {
  echo "$2" >&2
  exit "$1"
}

case $action in
switch | boot | test | check | dry-activate | init) ;;
*) fail 1 "Usage: $0 [check|switch|boot|test|dry-activate]" ;;
esac
[ "$(id -u)" = 0 ] || fail 1 "switch-to-configuration must be run as the root user"
mkdir -p /run/nixos /var/log
exec 9>/run/nixos/switch-to-configuration.lock
flock -n 9 || fail 11 "Could not acquire lock"
echo "$action $system" >>/var/log/switch.log

changed_inhibitors() {
  [ -f /run/current-system/etc/inhibitors ] || return 0
  while read -r key old; do
    while read -r other new; do
      if [ "$key" = "$other" ] && [ "$old" != "$new" ]; then echo "$key : $old -> $new"; fi
    done <$system/etc/inhibitors
  done </run/current-system/etc/inhibitors
}

same() { [ -e "$1" ] && [ -e "$2" ] && [ "$(cat "$1")" = "$(cat "$2")" ]; }

# Nothing started from here may inherit the lock.
run() {
  [ "$action" = init ] || . $system/hooks/switch

  case $action in
  switch | test | check)
    inhibited=$(changed_inhibitors)
    if [ -n "$inhibited" ] && [ "${NIXOS_NO_CHECK-}" != 1 ]; then
      printf 'There are changes to critical components of the system:\n\n%s\n\n' "$inhibited"
      echo "Pre-switch check 'switchInhibitors' failed" >&2
      fail 1 "Pre-switch checks failed"
    fi
    ;;
  esac

  case $action in
  switch | boot)
    { (. $system/hooks/bootloader) && "$INSTALL_BOOTLOADER" $system; } || fail 1 "Failed to install bootloader"
    ;;
  esac
  case $action in boot | check | dry-activate) exit 0 ;; esac

  for unit in /run/current-system/etc/units/*; do
    if [ -e "$unit" ] && ! same "$unit" "$system/etc/units/${unit##*/}"; then
      systemctl stop "${unit##*/}"
      systemctl reset-failed "${unit##*/}"
    fi
  done

  echo "activating the configuration..." >&2
  status=0
  ln -sfn $system /run/current-system.new && mv -T /run/current-system.new /run/current-system
  (. $system/hooks/activate) || { echo "Failed to run activate script" >&2 && status=2; }

  sshd_settings=/etc/ssh/sshd_config.d/system.conf
  if [ -x /sandbox/bin/sshd-service ] && [ "$(cat $sshd_settings 2>/dev/null)" != "$(cat $system/etc/sshd.conf)" ]; then
    cat $system/etc/sshd.conf >$sshd_settings
    /sandbox/bin/sshd-service restart || echo "Failed to start sshd.service" >&2
  fi

  if [ -f /run/nixos/activation-restart-list ]; then
    sort -u /run/nixos/activation-restart-list | while read -r unit; do systemctl restart "$unit"; done
    rm /run/nixos/activation-restart-list
  fi
  for unit in "$system"/etc/units/*; do
    [ -e "$unit" ] || continue
    systemctl -q is-active "${unit##*/}" || echo "starting the following units: ${unit##*/}" >&2
    systemctl start "${unit##*/}"
  done

  failed=$(systemctl --failed | while read -r unit _; do printf '%s, ' "$unit"; done)
  [ -z "$failed" ] || fail 4 "warning: the following units failed: ${failed%, }"
  exit $status
}
run 9>&-
