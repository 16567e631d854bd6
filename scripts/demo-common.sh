# shellcheck shell=bash
# What the demos and the recording share. Each first sets $work, its temporary folder, and $source, the checkout.
# CLOUDLESS_DEMO_CLI names the CLI. CLOUDLESS_DEMO_PLUGIN names the provider, for a CLI that does not carry it.
: "${work:?}"
cli=${CLOUDLESS_DEMO_CLI:-$(command -v terraform || command -v tofu)}
log=$work/log
address=''

# Nothing below reads or writes the user's own Terraform, SSH or Nix files.
isolate() {
  unset SSH_AUTH_SOCK TF_PLUGIN_CACHE_DIR TF_DATA_DIR TF_WORKSPACE TF_CLI_ARGS "${!TF_CLI_ARGS_@}" "${!TF_VAR_@}" "${!XDG_@}"
  export HOME=$work TF_CLI_CONFIG_FILE=$work/cli.tfrc TF_IN_AUTOMATION=1 TF_INPUT=0 CHECKPOINT_DISABLE=1
  export NIX_REMOTE=$work/store NIX_CONFIG=$'substituters =\nbuild-users-group =\nsandbox-paths ='
  export CLOUDLESS_CLI=$cli
  : >"$TF_CLI_CONFIG_FILE"

  [ -n "${CLOUDLESS_DEMO_PLUGIN-}" ] || return 0
  local platform registry folder
  # The CLI holds the provider to the checksum that init saw, so a build in the checkout must not change it.
  cp "$CLOUDLESS_DEMO_PLUGIN" "$work/provider"
  platform=$("$cli" version | sed -n 's/^on //p')
  for registry in registry.terraform.io registry.opentofu.org; do
    folder=$work/mirror/$registry/cloudless/cloudless/$("$CLOUDLESS_DEMO_PLUGIN" -version)/$platform
    mkdir -p "$folder"
    ln -s "$work/provider" "$folder/terraform-provider-cloudless"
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

# Usage: show STATUS ARGUMENT...
# Runs the cloudless command, which must end with that exit status, and shows what it prints.
show() {
  local expected=$1 status=0
  shift
  say "\$ cloudless $*"
  cloudless "$@" >"$log" 2>&1 || status=$?
  [ "$status" = "$expected" ] || fail "cloudless $* ended with $status, not $expected"
  sed 's/^./      &/' "$log"
}

# Usage: expect_page TEXT
expect_page() {
  local page
  page=$(curl --silent --show-error --noproxy '*' --max-time 30 --retry 10 --retry-all-errors --retry-delay 1 \
    "http://$address:8080/" 2>"$log") || fail "the page cannot be fetched"
  [[ $page == *"$1"* ]] || fail "the page says \"$page\", not \"$1\""
  say "http://$address:8080/ says: $page"
}

# Usage: copy_stand_in_example NAME
# Enters a copy of that example, in which `build_stand_in VERSION` makes the stand-in systems of examples/sandbox.
copy_stand_in_example() {
  mkdir -p "$work/examples/$1" "$work/nix" "$work/busybox"
  cp "${source:?}/examples/$1"/*.tf "$source/examples/sandbox/systems.nix" "$work/examples/$1"
  cp -R "$source/nix/stand-in" "$work/nix"
  cp -L "$(command -v busybox)" "$work/busybox"
  cd "$work/examples/$1" || exit
}

build_stand_in() { quietly nix-build systems.nix --argstr busybox "$work/busybox" --attr "$1"; }

# Makes the key that logs in to the VM.
make_key() {
  quietly ssh-keygen -q -t ed25519 -N '' -C demo -f "$work/id_ed25519"
  export TF_VAR_private_key_file=$work/id_ed25519
}

destroy() {
  say "Destroying everything: ${cli##*/} destroy"
  quietly "$cli" destroy -auto-approve
  cloudless-sandbox bill >"$log"
  grep -qi '^nothing' "$log" || fail "something is still billed"
  say "$(cat "$log")"
}
