#!/usr/bin/env bash
# Usage: copy-modules FOLDER
# Keeps FOLDER/.cloudless/modules equal to this CLI's modules, where the configuration uses them.
# It is a copy because init resolves links: it would record a store path, and keep to it after an update.

# The CLI reports a folder that does not exist.
CDPATH='' cd -- "$1" 2>/dev/null || exit 0

is_current() { [[ $(cat .cloudless/modules/.origin 2>/dev/null) == "$CLOUDLESS_MODULES" ]]; }

if [[ -d .cloudless/modules ]]; then
  # A folder that the user put there has no .origin, and is theirs to keep.
  if is_current || [[ ! -f .cloudless/modules/.origin ]]; then exit 0; fi
elif ! grep -rqsE --include='*.tf' --include='*.tofu' --include='*.tf.json' --include='*.tofu.json' \
  --exclude-dir='.?*' '"(\./|(\.\./)+)\.cloudless/modules/' .; then
  exit 0
fi

if ! { mkdir -p .cloudless && new=$(mktemp -d .cloudless/new.XXXXXX); } 2>/dev/null; then
  echo "Error: Cannot copy the Cloudless modules to $PWD/.cloudless. Make that folder writable," >&2
  echo "or take the modules from the flake's terraform-modules package instead." >&2
  exit 1
fi
trap 'rm -rf "$new"' EXIT
echo '*' >.cloudless/.gitignore
cp -R --no-preserve=mode "$CLOUDLESS_MODULES" "$new/modules"
echo "$CLOUDLESS_MODULES" >"$new/modules/.origin"

# Another command in this folder may be doing the same, and it is enough that one of them wins.
if is_current; then exit 0; fi
mv -T .cloudless/modules "$new/old" 2>/dev/null || true
mv -T "$new/modules" .cloudless/modules 2>/dev/null || [[ -d .cloudless/modules ]]
