#!/usr/bin/env bash
# Usage: docs.sh [--check]
# Writes the reference in docs/ from the provider's schema, examples/ and modules/.
# With --check it writes nothing, and fails if the reference is stale.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

go build -o .tools/build/ ./provider/cmd/terraform-provider-cloudless
cat >"$work/cli.tfrc" <<TFRC
provider_installation {
  dev_overrides { "cloudless/cloudless" = "$PWD/.tools/build" }
}
TFRC
cp examples/provider/provider.tf "$work"
# tfplugindocs looks the provider up by its bare name.
TF_CLI_CONFIG_FILE=$work/cli.tfrc terraform -chdir="$work" providers schema -json |
  sed 's|"registry.terraform.io/cloudless/cloudless"|"cloudless"|' >"$work/schema.json"
# An older CLI leaves these out in silence, and their pages would then be neither written nor checked.
if ! grep -q '"list_resource_schemas"' "$work/schema.json" || ! grep -q '"action_schemas"' "$work/schema.json"; then
  echo "The schema has no list resources or no actions: the reference needs Terraform 1.14 or later." >&2
  exit 1
fi

cp -R examples "$work"
tfplugindocs generate --provider-dir "$work" --provider-name cloudless --providers-schema "$work/schema.json" >"$work/log" ||
  { cat "$work/log" >&2 && exit 1; }
mkdir "$work/docs/modules"
for module in modules/*/; do
  go run ./provider/tools/moduledocs "$module" >"$work/docs/modules/$(basename "$module").md"
done

for generated in "$work"/docs/*; do
  committed=docs/${generated##*/}
  if [ "${1-}" != --check ]; then
    rm -rf "$committed"
    cp -R "$generated" "$committed"
  elif ! diff -ru "$committed" "$generated"; then
    echo "$committed is stale: run \`make docs\`." >&2
    exit 1
  fi
done
