#!/bin/sh
# Usage: install-systemd-boot.sh SYSTEM
# Stand-in for NixOS's systemd-boot-builder.py, without boot counting and with canTouchEfiVariables off.
# It writes an entry for each generation of each profile. The last one whose init lies in SYSTEM is the default.
set -eu
PATH=/usr/sbin:/usr/bin
default=$1
profiles=/nix/var/nix/profiles
configuration_limit=8
machine_id=$(cat /etc/machine-id 2>/dev/null || true)

# The folder holds what /boot should: the entries, and links to the kernels and initrds.
wanted=$(mktemp -d /run/systemd-boot.XXXXXX)
trap 'rm -r "$wanted"; [ "${NIXOS_NO_SYNC-}" = 1 ] || sync -f /boot' EXIT
default_entry='nixos-*'

# Prints the boot.json of each generation that has one, oldest first within a profile.
bootspecs() {
  for profile in $profiles/system "$profiles"/system-profiles/*; do
    case $profile in *-link) continue ;; esac
    generations=$(printf '%s\n' "$profile"-*-link | sed -nE 's/.*-([0-9]+)-link$/\1/p' | sort -n)
    for generation in $(echo "$generations" | tail -n $configuration_limit); do
      file=$profile-$generation-link/boot.json
      if [ -f "$file" ]; then
        echo "$file"
      else
        echo "warning: skipping generation $generation: $file does not exist" >&2
      fi
    done
  done
}

# Usage: want FILE
# Prints the path that a file of the store gets inside /boot.
want() {
  source=$(readlink -f "$1")
  folder=${source#/nix/store/}
  case $folder in
  */*) copy=/EFI/nixos/${folder%%/*}-${source##*/}.efi ;;
  *) copy=/EFI/nixos/$folder.efi ;;
  esac
  ln -sf "$source" "$wanted$copy"
  echo "$copy"
}

# Usage: want_entry GENERATION_LINK LABEL KERNEL INITRD INIT PARAMETERS
want_entry() {
  name=${1##*/}
  name=${name%-link}
  title=NixOS
  case $1 in */system-profiles/*) title="NixOS [${name%-*}]" ;; esac
  {
    echo "title $title"
    echo "version Generation ${name##*-} $2, built on $(date -d "@$(stat -L -c %Z "$1")" +%F)"
    echo "linux $(want "$3")"
    echo "initrd $(want "$4")"
    echo "options init=$5 $6"
    [ -z "$machine_id" ] || echo "machine-id $machine_id"
    printf 'sort-key nixos'
  } >"$wanted/entry"
  hash=$(sha256sum <"$wanted/entry")
  entry=nixos-${hash%% *}.conf
  mv "$wanted/entry" "$wanted/loader/entries/$entry"
  if [ "${5%/*}" = "$default" ]; then default_entry=$entry; fi
}

# Usage: write_boot_file SOURCE PATH
# A copy that fails leaves its temporary file, as the real one does. The next run removes it.
write_boot_file() {
  if ! error=$(cp -L "$1" "$2.tmp" 2>&1); then
    echo "OSError: [Errno 28] ${error##*: }" >&2
    exit 1
  fi
  mv "$2.tmp" "$2"
}

# Usage: run_bootctl VERB
# bootctl follows no link on its way to the loader's files, and /usr is one. So it gets a root where /usr is a folder.
run_bootctl() {
  mkdir -p /run/bootctl/boot /run/bootctl/usr
  # shellcheck disable=SC2016 # the inner shell expands $1
  /usr/bin/unshare --mount sh -ec '
    mount --bind /boot /run/bootctl/boot
    mount --bind /usr/ /run/bootctl/usr
    bootctl --root=/run/bootctl --esp-path=/boot --no-variables "$1"
  ' sh "$1"
}

if [ "${NIXOS_INSTALL_BOOTLOADER-}" = 1 ]; then
  rm -f /boot/loader/loader.conf
  run_bootctl install
elif ! cmp -s /usr/lib/systemd/boot/efi/systemd-bootx64.efi /boot/EFI/systemd/systemd-bootx64.efi; then
  run_bootctl update || echo "bootctl updated nothing." >&2
fi
mkdir -p /boot/EFI/nixos /boot/loader/entries "$wanted/EFI/nixos" "$wanted/loader/entries"

files=$(bootspecs)
if [ -z "$files" ]; then
  echo "error: no system generations found in $profiles, refusing to remove all boot loader entries" >&2
  exit 1
fi
# shellcheck disable=SC2086 # one word for each file
jq --raw-output '."org.nixos.bootspec.v1"
  | [input_filename, .label, .kernel, .initrd, .init, (.kernelParams | join(" "))] | join("\t")' $files >"$wanted/list"
while IFS=$(printf '\t') read -r file label kernel initrd init parameters; do
  want_entry "${file%/*}" "$label" "$kernel" "$initrd" "$init" "$parameters"
done <"$wanted/list"

# As in the real one, files are removed before others are written, and the default changes last.
for file in /boot/EFI/nixos/* /boot/loader/entries/nixos-*.conf; do
  [ -e "$wanted${file#/boot}" ] || rm -f "$file"
done
for file in "$wanted"/EFI/nixos/* "$wanted"/loader/entries/*; do
  [ -e "/boot${file#"$wanted"}" ] || write_boot_file "$file" "/boot${file#"$wanted"}"
done
printf 'timeout 0\ndefault %s\nconsole-mode keep\n' "$default_entry" >/boot/loader/loader.tmp
mv /boot/loader/loader.tmp /boot/loader/loader.conf
