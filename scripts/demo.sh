#!/usr/bin/env bash
# Takes examples/sandbox through a server's life, against the sandbox, in a temporary folder.
set -euo pipefail
source=$(cd "$(dirname "$0")/.." && pwd)

if [ "$(uname)" != Linux ]; then
  echo "The demo's VM needs Linux namespaces. Here the sandbox has only its API: see docs/guides/sandbox.md." >&2
  exit 1
fi

# The script runs twice: once to make the folder and the sandbox, and once inside them.
if [ $# = 0 ]; then
  work=$(mktemp -d)
  trap 'chmod -R u+w "$work" && rm -rf "$work"' EXIT
  cloudless-sandbox run -- "$BASH" "$0" "$work"
  exit
fi
work=$1
# shellcheck source=scripts/demo-common.sh
. "$source/scripts/demo-common.sh"

isolate
copy_stand_in_example sandbox
make_key

say "The sandbox, a local stand-in for Fluence, listens on $FLUENCE_ENDPOINT."
say "Building version 1 with Nix: a small stand-in for a NixOS system that serves a page."
build_stand_in first
quietly "$cli" init
say "Renting a VM and deploying version 1: ${cli##*/} apply"
quietly "$cli" apply -auto-approve
address=$("$cli" output -raw address)
expect_page "version 1"
say "$(cloudless-sandbox bill | tail -n 1)"

say "Building and deploying version 2. Only what changed is sent."
build_stand_in second
quietly "$cli" apply -auto-approve
expect_page "version 2"

say "Deploying version 3, whose sshd refuses every login."
build_stand_in lockout
if "$cli" apply -auto-approve -no-color >"$log" 2>&1; then fail "version 3 was accepted"; fi
say "The apply fails, and the host goes back by itself: $(sed -n 's/^Error: //p' "$log")"
expect_page "version 2"

build_stand_in second
quietly "$cli" plan -detailed-exitcode -no-color
say "With version 2 in the configuration again, the plan is empty: $(grep '^No changes' "$log")"

say "The cloudless command finds the host in the state, and asks it."
show 0 status
show 0 generations web

say "Going back to version 1 by hand, without a build. The host is then held, so an apply would leave it there."
show 0 rollback web --yes
expect_page "version 1"
show 3 status
show 0 bill

destroy
