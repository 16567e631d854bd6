#!/bin/sh
# The first process of a guest: starts its system and sshd, then reaps orphans.
# Standard output takes one line, "ready". Standard input closes when the sandbox is gone.
set -eu
exec 3>&1 4<&0 1>&2 </dev/null
trap 'exit 0' TERM

# Tools from the machine's Nix store are mounted read-only. Unless they are valid and rooted in this store too,
# garbage collection fails trying to delete them.
if [ -s /sandbox/store-registration ]; then
  nix-store --load-db </sandbox/store-registration
  while read -r root; do
    ln -sfn "$root" "/nix/var/nix/gcroots/sandbox-${root##*/}"
  done </sandbox/store-roots
fi
ln -sfn /run/current-system /nix/var/nix/gcroots/current-system
ln -sfn /run/booted-system /nix/var/nix/gcroots/booted-system

# /boot/default stands for the boot loader's entry. A system that writes none boots from the profile.
for entry in /boot/default /nix/var/nix/profiles/system; do
  [ -e "$entry" ] || continue
  system=$(readlink -f "$entry")
  ln -sfn "$system" /run/booted-system
  ln -sfn "$system" /run/current-system
  if [ -x "$system/init" ]; then
    set -- "$system/init"
  else
    set -- "$system/bin/switch-to-configuration" test
  fi
  timeout --foreground 60 "$@" 3>&- 4<&- || echo "boot: $1 ended with status $?"
  break
done

sshd-service start 3>&- 4<&-
echo ready >&3
exec 3>&-
cat <&4 >/dev/null &
wait $!
