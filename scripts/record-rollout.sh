#!/usr/bin/env bash
# Usage: record-rollout.sh FILE
# Rolls a change over examples/sandbox-fleet in the sandbox, and records the terminal as an animated SVG.
set -euo pipefail
source=$(cd "$(dirname "$0")/.." && pwd)

# The script runs three times: to make the folder and the sandbox, inside them, and inside the recorded terminal.
if [ $# = 1 ]; then
  work=$(mktemp -d)
  trap 'chmod -R u+w "$work" && rm -rf "$work"' EXIT
  cloudless-sandbox run -- "$BASH" "$source/scripts/record-rollout.sh" prepare "$work"
  cp "$work/recording.svg" "$1"
  exit
fi
work=$2
# shellcheck source=scripts/demo-common.sh
. "$source/scripts/demo-common.sh"

# Shows a command as if it were typed, and runs it.
enter() {
  printf '\e[1;32m$\e[0m %s\n' "$*"
  sleep 1
  "$@"
  sleep 2
}

if [ "$1" = perform ]; then
  enter "${cli##*/}" apply version-2.tfplan
  enter cloudless status
  # The recorder does not pass on an exit status.
  touch "$work/performed"
  exit
fi

isolate
copy_stand_in_example sandbox-fleet
make_key
build_stand_in first
quietly "$cli" init
quietly "$cli" apply -auto-approve
build_stand_in second
quietly "$cli" plan -out=version-2.tfplan
printf -v perform '%q ' "$BASH" "$0" perform "$work"
# The recorder stops at the end of its input, which a pipe that it holds open itself never reaches.
mkfifo "$work/keyboard"
termtosvg "$work/recording.svg" --command "$perform" --screen-geometry 120x48 --template window_frame \
  --min-frame-duration 200 --loop-delay 5000 <>"$work/keyboard"
[ -e "$work/performed" ] || fail "a command in the recording"
destroy
