#!/usr/bin/env bash
# Builds the stand-ins that boot in QEMU, from Debian's packages, and leaves them in .tools/vm-rig.
# It needs no root: the packages are only unpacked, and assemble.sh runs among them in a user namespace.
# docs/contributing/vm-rig.md says what the results are.
set -euo pipefail
source=$(cd "$(dirname "$0")" && pwd)
tools=$(cd "$source/../.." && pwd)/.tools
PATH=$PATH:/usr/sbin:/sbin
umask 022

suite=trixie
# debootstrap adds their dependencies and Debian's essential packages.
packages=(
  age busybox-static cloud-init cpio curl dbus dosfstools e2fsprogs fdisk grub-efi-amd64-bin grub-pc-bin grub2-common
  iproute2 jq kexec-tools kmod linux-image-cloud-amd64 mtools netplan.io nix-bin openssh-server procps sudo systemd
  systemd-boot-efi systemd-boot-tools systemd-sysv udev xz-utils zstd
)

if [ "$(uname -sm)" != "Linux x86_64" ]; then
  echo "The VM rig runs Debian's x86-64 programs while it is built, so it needs Linux on x86-64." >&2
  exit 1
fi

checksum() { sha256sum | cut -c 1-16; }

# Downloads the packages into $debs, unless it holds this very list.
download() {
  local key
  key=$(echo "$suite ${packages[*]}" | checksum)
  if [ "$(cat "$debs/key" 2>/dev/null)" = "$key" ]; then return; fi

  echo "Downloading Debian $suite's packages for the VM rig."
  if ! debootstrap --download-only --arch=amd64 --variant=minbase --include="$(IFS=, && echo "${packages[*]}")" \
    "$suite" "$work/download" >"$work/download.log" 2>&1; then
    tail -n 5 "$work/download.log" >&2
    exit 1
  fi
  rm -rf "$debs"
  mv "$work/download/var/cache/apt/archives" "$debs"
  echo "$key" >"$debs/key"
}

# Unpacks every package in $work/debian, and lists its files in $work/debian/contents/PACKAGE.
unpack() {
  local deb name
  mkdir -p "$work/debian/contents"
  for deb in "$debs"/*.deb; do
    name=${deb##*/}
    dpkg-deb --fsys-tarfile "$deb" |
      tar --extract --verbose --quoting-style=literal --preserve-permissions --no-same-owner \
        --keep-directory-symlink --directory "$work/debian" \
        --exclude='./usr/share/'{doc,i18n,info,lintian,locale,man,perl} >"$work/debian/contents/${name%%_*}"
  done
}

assemble() {
  cp -R "$source" "$work/debian/rig"
  # shellcheck disable=SC2016 # the inner shell expands $1
  unshare --map-root-user --mount sh -ec '
    mount --rbind /dev "$1/dev"
    mount --rbind /proc "$1/proc"
    exec chroot "$1" /usr/bin/env -i PATH=/usr/sbin:/usr/bin LC_ALL=C.UTF-8 bash /rig/assemble.sh
  ' sh "$work/debian"
  qemu-img convert -f raw -O qcow2 "$work/debian/stock.raw" "$work/debian/out/stock.qcow2"
}

mkdir -p "$tools"
exec 9>"$tools/vm-rig.lock"
flock 9

rig=$tools/vm-rig
debs=$tools/vm-rig-packages
# The files in system/ and installed/ are no input: they are read each time that a system or its disk is made.
key=$(
  cd "$source"
  find . \( -path ./system -o -path ./installed \) -prune -o -type f -exec sha256sum {} + | LC_ALL=C sort | checksum
)
if [ "$(cat "$rig/key" 2>/dev/null)" = "$key" ]; then exit 0; fi

if ! unshare --map-root-user --mount true; then
  echo "Building the VM rig needs user namespaces. CONTRIBUTING.md says how to allow them." >&2
  exit 1
fi

work=$(mktemp -d "$tools/vm-rig.XXXXXX")
trap 'rm -rf "$work"' EXIT
download
echo "Building the VM rig in .tools/vm-rig: a stock image, an installer and the programs of a system."
unpack
assemble
echo "$key" >"$work/debian/out/key"
rm -rf "$rig"
mv "$work/debian/out" "$rig"
