#!/usr/bin/env bash
# Usage: check-flake.sh [NIXPKGS]
# Evaluates every output of the flake for every system, and builds nothing. A warning is an error.
# CLOUDLESS_TEST_NIX names the folder of another Nix to use.
set -euo pipefail
cd "$(dirname "$0")/.."
nix=${CLOUDLESS_TEST_NIX:+$CLOUDLESS_TEST_NIX/}nix

fail() {
  echo "$1" >&2
  exit 1
}

version=$("$nix" --version)
[ "$(printf '%s\n' 2.18 "${version##* }" | sort -V | sed -n 1p)" = 2.18 ] ||
  fail "nixpkgs needs Nix 2.18 or newer, and this is ${version##* }. Set CLOUDLESS_TEST_NIX to the bin folder of a newer one."

flags=(--extra-experimental-features 'nix-command flakes' --no-build --all-systems --no-write-lock-file)
if [ -n "${1-}" ]; then
  nixpkgs=${1/#\~\//$HOME/}
  [ -f "$nixpkgs/pkgs/top-level/default.nix" ] || fail "$nixpkgs is not a nixpkgs tree: it has no pkgs/top-level/default.nix."
  nixpkgs=$(cd "$nixpkgs" && pwd -P)
  flags+=(--override-input nixpkgs "path:${nixpkgs// /%20}")
fi

NIX_ABORT_ON_WARN=1 "$nix" flake check "${flags[@]}"
echo "Every output evaluates for every system."
