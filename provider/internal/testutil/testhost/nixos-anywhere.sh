#!/bin/sh
# A stand-in for nixos-anywhere. It records its arguments and takes a guest through
# the same phases over the same logins, but starts no kexec and has no disk.
# Beside it: "runs" gets the record, and "before-PHASE", if there, is sourced before that phase.
# shellcheck disable=SC2016,SC2029,SC2086 # Scripts are for the host, and options are split as the original does.
set -eu
here=${0%/*}
printf '%s\n' "$@" "" >>"$here/runs"

options="-o UserKnownHostsFile=/dev/null -o StrictHostKeyChecking=no -o LogLevel=ERROR"
phases=kexec,disko,install,reboot keep_host_keys=no
while [ $# -gt 0 ]; do
  case $1 in
  --store-paths) disk_script=$2 system=$3 && shift ;;
  --extra-files) extra_files=$2 ;;
  --phases) phases=$2 ;;
  --target-host) target=$2 ;;
  -i) options="$options -i $2" ;;
  --ssh-port) options="$options -p $2" ;;
  --ssh-option) options="$options -o $2" ;;
  --build-on | --kexec | --post-kexec-ssh-port) ;;
  --copy-host-keys) keep_host_keys=yes && shift && continue ;;
  *) echo "aborted: the stand-in does not know $1" >&2 && exit 1 ;;
  esac
  shift 2
done

on_host() { ssh -F /dev/null $options "$target" "$@"; }

begins() {
  case ,$phases, in *,$1,*) ;; *) return 1 ;; esac
  echo "### $1 ###"
  # shellcheck disable=SC1090 # The test writes it.
  if [ -e "$here/before-$1" ]; then . "$here/before-$1"; fi
}

copy() {
  # shellcheck disable=SC2046 # Store paths hold no spaces.
  nix-store --export $(nix-store --query --requisites "$1") | on_host nix-store --import >/dev/null
}

if begins kexec; then
  boot=$(on_host cat /proc/sys/kernel/random/boot_id)
  on_host '$([ "$(id -u)" = 0 ] || echo sudo) sh -s "$HOME"' <<'HOST' || true
cat "$1/.ssh/authorized_keys" /root/.ssh/authorized_keys | sort -u >/root/.ssh/carried
rm -f /home/*/.ssh/authorized_keys /etc/ssh/sshd_config.d/*
mv /root/.ssh/carried /root/.ssh/authorized_keys
printf '%s\n' ID=nixos VARIANT_ID=installer 'PRETTY_NAME="NixOS installer (stand-in)"' >/etc/os-release
reboot
HOST
  target=root@${target#*@}
  until now=$(on_host cat /proc/sys/kernel/random/boot_id) && [ "$now" != "$boot" ]; do sleep 0.2; done
fi
target=root@${target#*@}

if begins disko; then
  copy "$disk_script"
  on_host "rm -rf /mnt && mkdir /mnt && $disk_script"
fi

if begins install; then
  on_host mkdir -p /mnt/nix/var/nix
  copy "$system"
  tar -C "$extra_files" -cpf- . | on_host tar -C /mnt -xf- --no-same-owner
  on_host ln -sfn "$system" /mnt/system
fi

if begins reboot; then
  on_host sh -s "$keep_host_keys" <<'HOST' || true
set -e
nix-env -p /nix/var/nix/profiles/system --set "$(readlink /mnt/system)"
cp -p /mnt/root/.ssh/authorized_keys /root/.ssh/authorized_keys
if [ "$1" = no ]; then rm /etc/ssh/ssh_host_*; ssh-keygen -A; fi
rm -rf /mnt
: >/etc/NIXOS
printf '%s\n' ID=nixos 'PRETTY_NAME="NixOS (stand-in)"' >/etc/os-release
reboot
HOST
  while on_host exit 0; do sleep 0.2; done
fi
