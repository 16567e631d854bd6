#!/usr/bin/env bash
# Usage: docs.sh [--check]
# Writes the guides and the reference in docs/ from templates/, the provider's schema, examples/ and modules/.
# With --check it writes nothing, and fails if a page is stale.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Prints the heading under which a registry lists a page of the reference, given as KIND/NAME.md.
subcategory() {
  case $1 in
  */nixos_* | */ssh_ports.md | functions/*) echo NixOS ;;
  */cluster* | */default_image* | */vm_configuration* | */vm_estimate.md | */vm_offers.md) echo "Catalog and prices" ;;
  */*public_ip* | */security_group* | */subnet* | */vpc*) echo Networking ;;
  */storage*) echo Storage ;;
  */vm* | */ssh_key.md) echo "Virtual machines" ;;
  *)
    echo "docs/$1 has no subcategory: add one to scripts/docs.sh." >&2
    return 1
    ;;
  esac
}

# Edits a file in place, which sed does differently on Linux and macOS.
edit() {
  sed "$2" "$1" >"$work/edited"
  mv "$work/edited" "$1"
}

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

cp -R examples templates "$work"
tfplugindocs generate --provider-dir "$work" --provider-name cloudless --providers-schema "$work/schema.json" >"$work/log" ||
  { cat "$work/log" >&2 && exit 1; }
for page in "$work"/docs/*/*.md; do
  name=${page#"$work/docs/"}
  if [[ $name == guides/* ]]; then
    edit "$page" "1s|\$|\\"$'\n'"# generated from templates/$name.tmpl|"
  else
    # tfplugindocs' own templates leave it empty, and to set it there we would have to keep copies of them.
    heading=$(subcategory "$name")
    edit "$page" "s/^subcategory: \"\"\$/subcategory: \"$heading\"/"
  fi
done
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
