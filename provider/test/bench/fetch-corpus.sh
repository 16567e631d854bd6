#!/usr/bin/env bash
# Usage: fetch-corpus.sh DIR
# Downloads the Debian packages of a small server into DIR/new. For each of them
# that apt also offers in an earlier version, the earliest goes into DIR/old.
# Nothing is installed, and a DIR that is complete is left alone.
set -euo pipefail
dir=${1:?usage: fetch-corpus.sh DIR}
[[ -e $dir/complete ]] && exit

for program in apt-get apt-cache dpkg dpkg-deb; do
  if ! command -v "$program" >/dev/null; then
    echo "The benchmark's corpus is made of Debian packages, and $program is missing. Run it on Debian or Ubuntu." >&2
    exit 1
  fi
done

server=(
  bash coreutils diffutils findutils grep gzip sed util-linux procps xz-utils zstd
  systemd udev dbus sudo e2fsprogs lvm2 grub-pc-bin iproute2 nftables chrony
  openssh-server nginx redis-server python3 perl git curl gnupg rsync tmux htop strace man-db bind9-dnsutils
)

# With an empty package database, apt lists everything that they depend on.
if ! plan=$(LC_ALL=C apt-get --simulate --no-install-recommends -o Dir::State::status=/dev/null install "${server[@]}"); then
  echo "apt cannot find the corpus. Run 'sudo apt-get update' and try again." >&2
  exit 1
fi
declare -A newest oldest
while read -r action name version _; do
  [[ $action == Inst ]] && newest[$name]=${version#(}
done <<<"$plan"
while read -r name _ version _ source; do
  if [[ $source == *Packages ]] && dpkg --compare-versions "$version" lt "${oldest[$name]:-${newest[$name]}}"; then
    oldest[$name]=$version
  fi
done < <(apt-cache madison "${!newest[@]}")

download() {
  local -n versions=$2
  local name wanted=()
  for name in "${!versions[@]}"; do wanted+=("$name=${versions[$name]}"); done
  mkdir -p "$dir/$1"
  ((${#wanted[@]} == 0)) || (cd "$dir/$1" && apt-get --quiet=2 -o APT::Sandbox::User="$(id -un)" download "${wanted[@]}")
}
echo "Downloading ${#newest[@]} Debian packages and ${#oldest[@]} earlier versions into $dir."
rm -rf "$dir/new" "$dir/old"
download new newest
download old oldest

# Unpacking once spares every run most of a minute.
for deb in "$dir"/{new,old}/*.deb; do
  dpkg-deb --fsys-tarfile "$deb" >"${deb%.deb}.tar"
  dpkg-deb --field "$deb" Package Version Pre-Depends Depends >"${deb%.deb}.control"
  rm "$deb"
done
touch "$dir/complete"
