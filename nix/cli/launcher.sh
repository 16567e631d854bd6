#!/bin/sh
# Lock files hold the hash of this file. Changing one byte of it invalidates them all.
if [ -z "${CLOUDLESS_RUN_PLUGIN-}" ]; then
  echo "This provider comes from Nix. Run the terraform or tofu of the flake that ran init here."
  exit 1
fi
exec "$CLOUDLESS_RUN_PLUGIN" "@plugin@" "$@"
