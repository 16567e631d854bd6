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

printf '%s\n' "phase=$phase" "name=${PRETTY_NAME:-$(uname -s)}" "machine=$(uname -m)"
echo "boot=$(cat /proc/sys/kernel/random/boot_id)"
echo "connection=${SSH_CONNECTION-}"
for file in /etc/ssh/ssh_host_*_key.pub; do
  if [ -r "$file" ]; then printf 'hostkey=%s\n' "$(cat "$file")"; fi
done

# The installer drops the options of the keys that it carries over, so its own list would turn a
# restricted key into an unrestricted one. record-keys.sh has saved the right list.
set -- "$HOME/.ssh/authorized_keys" "$HOME/.ssh/authorized_keys2" "/etc/ssh/authorized_keys.d/$(id -un)"
if [ $phase = installer ] && [ -r /etc/ssh/ssh_host_cloudless_keys ]; then set -- /etc/ssh/ssh_host_cloudless_keys; fi
for file; do
  [ -r "$file" ] || continue
  while read -r line || [ -n "$line" ]; do printf 'authorized=%s\n' "$line"; done <"$file"
done

# The rest says whether an install can work here.
[ $phase != installed ] || exit 0
for program in blkid cpio curl find findmnt flock gzip lsblk nix-store nixos-install setsid sha256sum tar wget; do
  [ -x "$(command -v $program)" ] || echo "lacks=$program"
done
sed -n 's/^MemTotal: *\([0-9]*\) kB$/memory=\1/p' /proc/meminfo
for disk in /sys/block/*; do
  if [ -e "$disk/device" ]; then echo "disk=/dev/${disk##*/} $(cat "$disk/size")"; fi
done
# The file lists the modes, with the active one in brackets.
sed -n 's/.*\[\(.*\)\].*/lockdown=\1/p' /sys/kernel/security/lockdown 2>/dev/null
echo "kexec_disabled=$(cat /proc/sys/kernel/kexec_load_disabled 2>/dev/null)"
