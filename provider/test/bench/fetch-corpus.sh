#!/usr/bin/env bash
# Usage: fetch-corpus.sh DIR
# Fills these folders of DIR with Debian packages, each as a .tar and a .control file:
#   new         the packages of a small server
#   old         the earliest version of each of them that apt offers in more than one
#   kernel-new  the newest general-purpose kernel
#   kernel-old  the release before it
#   libraries   the small library packages that are installed on this machine
# Nothing is installed, and a folder that is complete is left alone.
set -euo pipefail
export LC_ALL=C
dir=${1:?usage: fetch-corpus.sh DIR}

server=(
  bash coreutils diffutils findutils grep gzip sed util-linux procps xz-utils zstd
  systemd udev dbus sudo e2fsprogs lvm2 grub-pc-bin iproute2 nftables chrony
  openssh-server nginx redis-server python3 perl git curl gnupg rsync tmux htop strace man-db bind9-dnsutils
)

library_limit=$((3 << 20))

fail() {
  echo "$1" >&2
  exit 1
}

# download FOLDER PACKAGE... also unpacks, which spares every later run most of a minute.
download() {
  local folder=$dir/$1 deb
  shift
  rm -rf "$folder"
  mkdir "$folder"
  (($# > 0)) || return 0
  echo "Downloading $# Debian packages into $folder."
  (cd "$folder" && apt-get --quiet=2 -o APT::Sandbox::User="$(id -un)" download "$@")
  for deb in "$folder"/*.deb; do
    dpkg-deb --fsys-tarfile "$deb" >"${deb%.deb}.tar"
    dpkg-deb --field "$deb" Package Version Pre-Depends Depends >"${deb%.deb}.control"
    rm "$deb"
  done
}

fetch_server() {
  local plan action name version source new=() old=()
  local -A newest=() oldest=()
  # With an empty package database, apt lists everything that the packages depend on.
  plan=$(apt-get --simulate --no-install-recommends -o Dir::State::status=/dev/null install "${server[@]}") ||
    fail "apt cannot find the corpus. Run 'sudo apt-get update' and try again."
  while read -r action name version _; do
    if [[ $action == Inst ]]; then newest[$name]=${version#(}; fi
  done <<<"$plan"
  while read -r name _ version _ source; do
    if [[ $source == *Packages ]] && dpkg --compare-versions "$version" lt "${oldest[$name]:-${newest[$name]}}"; then
      oldest[$name]=$version
    fi
  done < <(apt-cache madison "${!newest[@]}")
  for name in "${!newest[@]}"; do new+=("$name=${newest[$name]}"); done
  for name in "${!oldest[@]}"; do old+=("$name=${oldest[$name]}"); done
  download new "${new[@]}"
  download old "${old[@]}"
}

# Debian's kernels have modules compressed with xz, as NixOS's do, since they are named like 6.12.48+deb13.
fetch_kernel() {
  local pattern kernels
  pattern="^linux-image-[0-9.]+[+]deb[0-9]+-$(dpkg --print-architecture)\$"
  mapfile -t kernels < <(apt-cache search --names-only "$pattern" | cut -d' ' -f1 | sort --version-sort --reverse)
  ((${#kernels[@]} >= 2)) ||
    fail "apt offers no two releases of Debian's kernel 6.12 or later. Add Debian's security suite to its sources."
  download kernel-new "${kernels[0]}"
  download kernel-old "${kernels[1]}"
}

fetch_libraries() {
  local folder=$dir/libraries list name file files size
  rm -rf "$folder"
  mkdir "$folder"
  echo "Packing this machine's small library packages into $folder."
  for list in /var/lib/dpkg/info/lib*.list; do
    name=$(basename "$list" .list)
    files=()
    while read -r file; do
      if [[ -f $file && -r $file && ! -L $file ]]; then files+=("${file#/}"); fi
    done <"$list"
    ((${#files[@]} > 0)) || continue
    size=$(cd / && du --bytes --total -- "${files[@]}" | tail -n 1 | cut -f 1)
    ((size < library_limit)) || continue
    tar --create --file "$folder/${name%:*}.tar" --directory / -- "${files[@]}"
    dpkg-query --status "$name" | grep -E '^(Package|Version|Pre-Depends|Depends):' >"$folder/${name%:*}.control"
  done
}

mkdir -p "$dir"
exec 9>"$dir/lock"
flock 9
for part in server kernel libraries; do
  [[ -e $dir/$part.complete ]] && continue
  command -v apt-get >/dev/null || fail "The benchmark's corpus is made of Debian packages. Run it on Debian."
  "fetch_$part"
  touch "$dir/$part.complete"
done
