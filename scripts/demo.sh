#!/usr/bin/env bash
# Takes examples/sandbox through a server's life, against the sandbox, in a temporary folder.
# CLOUDLESS_DEMO_CLI names the CLI. CLOUDLESS_DEMO_PLUGIN names the provider, for a CLI that does not carry it.
set -euo pipefail
source=$(cd "$(dirname "$0")/.." && pwd)

if [ "$(uname)" != Linux ]; then
  echo "The demo's VM needs Linux namespaces. Here the sandbox has only its API: see docs/sandbox.md." >&2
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

cli=${CLOUDLESS_DEMO_CLI:-$(command -v terraform || command -v tofu)}
log=$work/log
address=''

# Nothing below reads or writes the user's own Terraform, SSH or Nix files.
isolate() {
  unset SSH_AUTH_SOCK TF_PLUGIN_CACHE_DIR TF_DATA_DIR TF_WORKSPACE TF_CLI_ARGS "${!TF_CLI_ARGS_@}" "${!TF_VAR_@}" "${!XDG_@}"
  export HOME=$work TF_CLI_CONFIG_FILE=$work/cli.tfrc TF_IN_AUTOMATION=1 TF_INPUT=0 CHECKPOINT_DISABLE=1
  export NIX_REMOTE=$work/store NIX_CONFIG=$'substituters =\nbuild-users-group =\nsandbox-paths ='
  : >"$TF_CLI_CONFIG_FILE"

  [ -n "${CLOUDLESS_DEMO_PLUGIN-}" ] || return 0
  local platform registry folder
  platform=$("$cli" version | sed -n 's/^on //p')
  for registry in registry.terraform.io registry.opentofu.org; do
    folder=$work/mirror/$registry/cloudless/cloudless/$("$CLOUDLESS_DEMO_PLUGIN" -version)/$platform
    mkdir -p "$folder"
    ln -s "$CLOUDLESS_DEMO_PLUGIN" "$folder/terraform-provider-cloudless"
  done
  printf 'provider_installation {\n  filesystem_mirror {\n    path = "%s"\n  }\n}\n' "$work/mirror" >"$TF_CLI_CONFIG_FILE"
}

say() { printf '%3ds  %s\n' $SECONDS "$*"; }

fail() {
  cat "$log" >&2
  echo "The demo failed: $*" >&2
  exit 1
}

quietly() { "$@" >"$log" 2>&1 || fail "$*"; }

# Usage: build VERSION
build() { quietly nix-build systems.nix --argstr busybox "$work/busybox" --attr "$1"; }

# Usage: expect_page TEXT
expect_page() {
  local page
  page=$(curl --silent --show-error --noproxy '*' --retry 10 --retry-connrefused --retry-delay 1 "http://$address:8080/" 2>"$log") ||
    fail "the page cannot be fetched"
  [[ $page == *"$1"* ]] || fail "the page says \"$page\", not \"$1\""
  say "http://$address:8080/ says: $page"
}

isolate
mkdir -p "$work/examples/sandbox" "$work/nix" "$work/busybox"
cp "$source"/examples/sandbox/{*.tf,systems.nix} "$work/examples/sandbox"
cp -R "$source/nix/stand-in" "$work/nix"
cp -L "$(command -v busybox)" "$work/busybox"
cd "$work/examples/sandbox"
quietly ssh-keygen -q -t ed25519 -N '' -C demo -f "$work/id_ed25519"
export TF_VAR_private_key_file=$work/id_ed25519

say "The sandbox, a local stand-in for Fluence, listens on $FLUENCE_ENDPOINT."
say "Building version 1 with Nix: a small stand-in for a NixOS system that serves a page."
build first
quietly "$cli" init
say "Renting a VM and deploying version 1: ${cli##*/} apply"
quietly "$cli" apply -auto-approve
address=$("$cli" output -raw address)
expect_page "version 1"
say "$(cloudless-sandbox bill | tail -n 1)"

say "Building and deploying version 2. Only what changed is sent."
build second
quietly "$cli" apply -auto-approve
expect_page "version 2"

say "Deploying version 3, whose sshd refuses every login."
build lockout
if "$cli" apply -auto-approve -no-color >"$log" 2>&1; then fail "version 3 was accepted"; fi
say "The apply fails, and the host goes back by itself: $(sed -n 's/^Error: //p' "$log")"
expect_page "version 2"

build second
quietly "$cli" plan -detailed-exitcode -no-color
say "With version 2 in the configuration again, the plan is empty: $(grep '^No changes' "$log")"

say "Destroying everything: ${cli##*/} destroy"
quietly "$cli" destroy -auto-approve
cloudless-sandbox bill >"$log"
grep -qi '^nothing' "$log" || fail "something is still billed"
say "$(cat "$log")"
