#!/usr/bin/env bash
# Turns the plugins of a `withPlugins` CLI into:
#   providers/   a filesystem mirror of launchers, the same bytes on every platform
#   plugins/     ADDRESS/VERSION, a link to what each launcher runs
#   lock         "ADDRESS VERSION HASH" for each launcher, oldest version first
set -euo pipefail
shopt -s nullglob
: "${out:?}"

# The "h1:" hash of a folder with one file: the SHA-256 of what sha256sum prints for it.
h1() {
  (cd "$1" && sha256sum -- *) | sha256sum | cut -c 1-64 | tr a-f A-F | basenc --base16 --decode | base64
}

mkdir "$out"
for program in "$STOCK_PLUGINS"/*/*/*/*/"$OWN_PLATFORM"/terraform-provider-*; do
  IFS=/ read -r host namespace type version _ <<<"${program#"$STOCK_PLUGINS"/}"
  # Lock files spell addresses in lower case; nixpkgs does not always.
  host=${host,,} namespace=${namespace,,} type=${type,,}

  hosts=("$host")
  if [[ $host == registry.terraform.io || $host == registry.opentofu.org ]]; then
    hosts=(registry.terraform.io registry.opentofu.org)
  fi
  plugin=${hosts[0]}/$namespace/$type/$version
  [[ ! -e $out/plugins/$plugin ]] || continue
  mkdir -p "$out/plugins/${plugin%/*}"
  ln -s "$program" "$out/plugins/$plugin"

  for host in "${hosts[@]}"; do
    # Other platforms are there for `providers lock -platform`.
    for platform in "$OWN_PLATFORM" {linux,darwin}_{amd64,arm64}; do
      folder=$out/providers/$host/$namespace/$type/$version/$platform
      mkdir -p "$folder"
      sed "s|@plugin@|$plugin|" "$LAUNCHER" >"$folder/terraform-provider-$type"
      chmod +x "$folder/terraform-provider-$type"
    done
    echo "$host/$namespace/$type $version h1:$(h1 "$folder")"
  done
done | sort -k 1,1 -k 2,2V >"$out/lock"
