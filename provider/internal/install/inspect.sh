#!/bin/sh
# Prints what the host runs, as NAME=value lines. It needs no privilege and changes nothing.
ID='' ID_LIKE='' VARIANT_ID='' PRETTY_NAME=''
for file in /etc/os-release /usr/lib/os-release; do
  # shellcheck disable=SC1090 # The file is the host's.
  if [ -r $file ]; then . $file && break; fi
done

# Any one sign of NixOS is enough to spare the disk.
phase=stock
case " $ID $ID_LIKE " in *" nixos "*) phase=installed ;; esac
if [ -e /etc/NIXOS ] || [ -e /run/current-system/nixos-version ]; then phase=installed; fi
# A system on a disk can import the installer's profile, and its name with it.
if [ $phase = installed ] && [ "$VARIANT_ID" = installer ] && [ ! -b "$(findmnt -nrv -o SOURCE / 2>/dev/null)" ]; then
  phase=installer
fi

printf '%s\n' "phase=$phase" "name=${PRETTY_NAME:-$(uname -s)}" "machine=$(uname -m)" "boot=$(cat /proc/sys/kernel/random/boot_id)"
for file in /etc/ssh/ssh_host_*_key.pub; do
  if [ -r "$file" ]; then printf 'hostkey=%s\n' "$(cat "$file")"; fi
done
cat "$HOME/.ssh/authorized_keys" "$HOME/.ssh/authorized_keys2" "/etc/ssh/authorized_keys.d/$(id -un)" 2>/dev/null |
  while read -r line || [ -n "$line" ]; do printf 'authorized=%s\n' "$line"; done
