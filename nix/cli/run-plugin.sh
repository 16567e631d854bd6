#!/usr/bin/env bash
# Usage: run-plugin ADDRESS/VERSION [ARGUMENT...]
# What a launcher calls: starts this CLI's build of that provider.

if [[ ! -x $CLOUDLESS_MIRROR/plugins/$1 ]]; then
  # The CLI shows the first line of standard output when a plugin does not start.
  echo "Nix no longer supplies ${1%/*} ${1##*/}. Run \`${CLOUDLESS_STOCK_CLI##*/} relock\`, then init."
  exit 1
fi
exec "$CLOUDLESS_MIRROR/plugins/$1" "${@:2}"
