#!/usr/bin/env bash
# Usage: prepare-folder
# Gives a fresh checkout the modules and providers that editors, tflint and `validate` read. A dev shell runs it on
# entry, so it needs no credentials, changes no tracked file and leaves standard output alone.

# Without a lock file this is not a configuration's folder.
[[ -f .terraform.lock.hcl ]] || exit 0

# A later init could contact the backend that the user has set up since, so only the modules are kept current.
providers=${TF_DATA_DIR:-.terraform}/providers
if [[ -d $providers ]]; then
  exec "$CLOUDLESS_COPY_MODULES" .
fi

cli=${CLOUDLESS_WRAPPER##*/}
if output=$("$CLOUDLESS_WRAPPER" init -backend=false -input=false -lockfile=readonly -no-color 2>&1); then
  echo "Installed the modules and providers, for editors, tflint and \`$cli validate\`." >&2
else
  # What a failed init has installed would make the next entry take the folder for ready.
  rm -rf -- "$providers"
  echo "$output" >&2
  echo "This folder is not ready for editors, tflint or \`$cli validate\`. Run \`$cli init\`." >&2
fi
