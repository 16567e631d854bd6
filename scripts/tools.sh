#!/usr/bin/env bash
# Usage: tools.sh TARGET...
# Installs the programs of tools.txt that those targets need and PATH lacks, after saying so.
# Debian packages go on the system; everything else goes in the checkout's .tools folder.
set -euo pipefail
cd "$(dirname "$0")/.."
tools=$PWD/.tools
PATH=$tools/bin:$PATH:/usr/sbin:/sbin
targets=" $* "

terraform_release=1.15.5
hc_install=github.com/hashicorp/hc-install/cmd/hc-install@v0.10.0

have() { command -v "$1" >/dev/null; }

# Usage: at_least VERSION COMMAND...
at_least() {
  local wanted=$1 found
  shift
  found=$("$@" 2>/dev/null | grep -Eo '[0-9]+\.[0-9]+' | sed -n 1p) || return 1
  [ "$(printf '%s\n' "$wanted" "$found" | sort -V | sed -n 1p)" = "$wanted" ]
}

usable() {
  case $1 in
  # Write-only arguments came with 1.11, and the tests also cover 1.12's resource identity.
  terraform) if [[ $targets == *" test "* ]]; then at_least 1.12 terraform version; else at_least 1.11 terraform version; fi ;;
  tofu) at_least 1.11 tofu version ;;
  golangci-lint) golangci-lint fmt --help >/dev/null 2>&1 ;; # version 2
  # Stand-in systems are built with it in an empty root, so it must be static.
  busybox) have busybox && ! ldd "$(command -v busybox)" >/dev/null 2>&1 ;;
  # EFI firmware is no program. The sandbox finds it through a descriptor beside QEMU.
  ovmf) compgen -G "$(dirname "$(readlink -f "$(command -v qemu-system-x86_64)")")/../share/qemu/firmware/*x86_64*" >/dev/null ;;
  /*) compgen -G "$1" >/dev/null ;;
  *) have "$1" ;;
  esac
}

# Prints "PROGRAM PACKAGE" for each missing program of a source.
missing() {
  local program wanted_by source package target
  if [ "$1" = debian ] && [ "$(uname)" != Linux ]; then return; fi
  while read -r program wanted_by source package; do
    [[ $program != \#* && $source == "$1" ]] || continue
    for target in $targets; do
      if [[ ,$wanted_by, == *",$target,"* ]]; then
        usable "$program" || echo "$program $package"
        break
      fi
    done
  done <scripts/tools.txt
}

packages() { missing "$1" | cut -d' ' -f2 | sort -u | paste -sd' ' -; }

from_debian() {
  local wanted as_root=(env) quiet_sshd=false
  wanted=$(packages debian)
  if [ -z "$wanted" ] || ! have apt-get; then return; fi
  if [ "$(id -u)" != 0 ]; then
    # Without a terminal, sudo could only wait for a password that never comes.
    if ! have sudo || ! { [ -t 0 ] || sudo -n true 2>/dev/null; }; then return; fi
    as_root=(sudo env)
  fi
  echo "Installing Debian packages: $wanted"
  # The package would start a server on port 22, and only its program is wanted.
  if [[ $wanted == *openssh-server* && -d /run/systemd/system ]]; then quiet_sshd=true; fi
  if $quiet_sshd; then "${as_root[@]}" systemctl --quiet --runtime mask ssh.service ssh.socket; fi
  "${as_root[@]}" apt-get -qq update >>"$log" 2>&1 || true
  # shellcheck disable=SC2086 # one word for each package
  "${as_root[@]}" DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-install-recommends $wanted >>"$log" 2>&1 || true
  if $quiet_sshd; then
    "${as_root[@]}" systemctl --quiet --runtime unmask ssh.service ssh.socket
    "${as_root[@]}" systemctl --quiet disable ssh.service ssh.socket || true
  fi
}

from_conda() {
  local wanted programs program verb=create
  wanted=$(packages conda)
  if [ -z "$wanted" ] || ! have micromamba; then return; fi
  programs=$(missing conda | cut -d' ' -f1)
  echo "Installing from conda-forge into .tools: $wanted"
  if [ -d "$tools/conda/conda-meta" ]; then verb=install; fi
  # shellcheck disable=SC2086 # one word for each package
  HOME=$tools/home micromamba $verb --yes --prefix "$tools/conda" --override-channels --channel conda-forge $wanted >>"$log" 2>&1 || return 0
  for program in $programs; do ln -sf "../conda/bin/$program" "$tools/bin/"; done
}

from_hashicorp() {
  if [[ " $(packages conda) " != *" terraform "* ]] || ! have go; then return; fi
  echo "Installing Terraform $terraform_release from HashiCorp into .tools"
  go run $hc_install install -version $terraform_release -path "$tools/bin" terraform >>"$log" 2>&1 || true
}

from_go() {
  local package
  for package in $(packages go); do
    have go || return 0
    echo "Building $package into .tools"
    GOBIN=$tools/bin go install "$package" >>"$log" 2>&1 || true
  done
}

# A failed installer is not fatal by itself: the last step names whatever is still missing.
mkdir -p "$tools/bin"
log=$tools/install.log
: >"$log"
for installer in from_debian from_conda from_hashicorp from_go; do
  $installer
  hash -r
done

left=$(
  missing debian | sed -E 's/(.*) (.*)/  \1 (Debian package \2)/'
  missing conda | sed -E 's/(.*) (.*)/  \1 (conda-forge package \2)/'
  missing go | sed -E 's/(.*) (.*)/  \1 (go install \2)/'
)
if [ -n "$left" ]; then
  {
    echo "These programs are missing or too old, and could not be installed:"
    echo "$left"
    echo "Install them and run this again, or run it inside \`nix develop\`, which has them all."
    if [ -s "$log" ]; then echo "What the installers printed is in .tools/install.log."; fi
  } >&2
  exit 1
fi
