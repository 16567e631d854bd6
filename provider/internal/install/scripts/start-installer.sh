#!/bin/sh
# Usage: start-installer.sh CLIENT SERVER
# Runs as root on the stock system. Loads the installer, which takes over a few seconds later.
# The arguments are the two addresses of our SSH connection.
set -eu
folder=/root/cloudless-installer
# The tarball brings a static ip.
PATH=$PATH:$folder/kexec

# The installer keeps static routes but drops their metrics and rules, and asks for DHCP on every
# interface. With two interfaces the default routes then tie, and replies may leave by the wrong one.
# Routes to the two halves of the address space beat every default route, whatever its metric.
route_halves() {
  client=$2
  server=$3
  way=$(ip -o route get "$client" from "$server" |
    sed -n 's/.* \(via \(inet6 \)\{0,1\}[^ ]* dev [^ ]*\).*/\1/p')
  # Without a gateway the client is on the interface's own network, which keeps its route.
  [ -n "$way" ] || return 0
  case $server in
  *:*) halves="::/1 8000::/1" ;;
  *) halves="0.0.0.0/1 128.0.0.0/1" way="$way onlink" ;;
  esac
  for half in $halves; do
    # shellcheck disable=SC2086 # The way is several arguments.
    ip route "$1" "$half" $way proto static
  done
}

if [ $# -eq 2 ]; then route_halves replace "$@"; fi

# The installer's script leaves a process behind, which must not keep this session's pipes open.
if ! TMPDIR=$folder setsid --wait $folder/kexec/run </dev/null >$folder/log 2>&1; then
  # The script traces itself, and prints the kernel's log after the error that matters.
  grep -v -e '^+' -e '^\[ *[0-9]' $folder/log | tail -n 10 >&2
  grep -i '^\[.*kexec' $folder/log | tail -n 3 >&2
  echo "The kernel did not load the installer; $folder/log on the host has the details." \
    "Choose another stock image, or boot a NixOS image from a URL." >&2
  if [ $# -eq 2 ]; then route_halves delete "$@"; fi
  exit 1
fi
