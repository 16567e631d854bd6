#!/usr/bin/env bash
# Usage: init FOLDER ARGUMENT...
# Runs the CLI's init away from any shared plugin cache, and explains its usual failures.
shopt -s nullglob

folder=$1
shift
cli=${CLOUDLESS_CLI##*/}
relock_hint="Hint: the lock file names builds that Nix does not supply. Run \`$cli relock\`, then init again."
data=${TF_DATA_DIR:-.terraform}
[[ $data == /* ]] || data=$folder/$data

scratch=$(realpath "$(mktemp -d)")
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/cache"

# Parallel inits corrupt a shared cache. Nothing turns off the plugin_cache_dir of a CLI
# configuration, but the variable overrides it and leaves the rest of that configuration in force.
run_cli() {
  mkfifo "$scratch/stderr"
  (trap '' HUP TERM && exec tee "$scratch/errors") <"$scratch/stderr" >&2 &
  local tee=$!
  # Bash makes a background job ignore these two signals, and takes away its stdin.
  (trap - INT QUIT && TF_PLUGIN_CACHE_DIR=$scratch/cache exec "$CLOUDLESS_CLI" "$@") <&0 2>"$scratch/stderr" &
  child=$!

  local signal
  for signal in HUP INT QUIT TERM; do
    # shellcheck disable=SC2064 # $signal is meant to be expanded now.
    trap "forward $signal" "$signal"
  done
  signalled=true
  while $signalled; do
    signalled=false status=0
    wait "$child" || status=$?
  done
  wait "$tee" || true
}

# shellcheck disable=SC2317,SC2329 # Traps call it.
forward() {
  signalled=true
  kill -s "$1" "$child" 2>/dev/null || true
}

# Copies of the launchers name no store path, so the folder outlives rebuilds and garbage collection.
replace_links_with_copies() {
  local link target
  for link in "$data"/providers/*/*/*/*/*; do
    target=$(readlink -- "$link") || continue
    [[ $target == "$scratch"/* ]] || continue
    rm -- "$link"
    cp -RL -- "$target" "$link"
    chmod -R u+w -- "$link"
  done
}

explain_failure() {
  local errors rest missing=()
  # Undo the CLI's colours, frame and line wrapping.
  errors=$(LC_ALL=C sed 's/\x1b\[[0-9;]*m//g; s/│//g' "$scratch/errors" | tr -s ' \n' ' ')

  rest=$errors
  while [[ $rest =~ ([^ /]+)/([^ /]+)\ was\ not\ found\ in\ any\ of\ the\ search ]]; do
    missing+=("p.${BASH_REMATCH[1]}_${BASH_REMATCH[2]}")
    rest=${rest#*"${BASH_REMATCH[0]}"}
  done
  if [[ ${missing[*]} == *p.hashicorp_cloudless* ]]; then
    echo "Hint: every module that uses a cloudless_* type needs this in required_providers:"
    echo '  cloudless = { source = "cloudless/cloudless" }'
  elif ((${#missing[@]})); then
    echo "Hint: this $cli takes providers from Nix and downloads none. Add what is missing in your flake:"
    echo "  cloudless.lib.mkTerraform { inherit pkgs; cli = \"${cli/tofu/opentofu}\"; plugins = p: [ ${missing[*]} ]; }"
    echo "If only the state names that provider, see \`$cli state replace-provider -help\`."
  fi

  case $errors in
  *"match any of the checksums"* | *"is no longer available"* | *"locked provider"*"does not match"*)
    echo "$relock_hint"
    ;;
  esac
  if [[ $errors == *"no available releases match"* ]]; then
    echo "Hint: flake.lock chooses the providers' versions. Widen the constraint or update the flake. Nix supplies:"
    cut -d ' ' -f 1,2 "$CLOUDLESS_MIRROR/lock" | cut -d / -f 2- | sort -u | sed 's/^/  /'
  fi
}

lock_file() { cat -- "$folder/.terraform.lock.hcl" 2>/dev/null || true; }

# init passes with such an entry for as long as .terraform still holds the build that it describes.
locks_another_build() {
  local address hash lock
  lock=$(lock_file)
  while read -r address _ hash; do
    [[ $lock != *"\"$address\""* || $lock == *"$hash"* ]] || return 0
  done <"$CLOUDLESS_MIRROR/lock"
  return 1
}

lock_before=$(lock_file)
run_cli "$@"
replace_links_with_copies

if ((status != 0)); then
  explain_failure >&2
elif locks_another_build; then
  echo "$relock_hint" >&2
elif [[ $(lock_file) != "$lock_before" ]]; then
  echo "Note: what Nix supplies has the same checksum on every platform, whatever a warning above says." >&2
fi
exit "$status"
