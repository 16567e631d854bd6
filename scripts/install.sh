#!/usr/bin/env bash
# Usage: install.sh BINARY
# Puts the provider in the folder that Terraform and OpenTofu both search before any registry.
set -euo pipefail
binary=$1

# Not ~/.terraform.d: once that exists, OpenTofu stops reading its credentials from XDG_CONFIG_HOME.
if [ "$(uname)" = Darwin ]; then
  mirror="$HOME/Library/Application Support/io.terraform/plugins"
elif [[ ${XDG_DATA_HOME-} == /* ]]; then
  mirror=$XDG_DATA_HOME/terraform/plugins
else
  mirror=$HOME/.local/share/terraform/plugins
fi

version=$("$binary" -version)
platform=$(go env GOOS)_$(go env GOARCH)
for registry in registry.terraform.io registry.opentofu.org; do
  folder=$mirror/$registry/cloudless/cloudless/$version/$platform
  mkdir -p "$folder"
  install "$binary" "$folder/terraform-provider-cloudless_v$version"
done
echo "Installed cloudless/cloudless $version for Terraform and OpenTofu in $mirror"
