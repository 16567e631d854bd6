#!/usr/bin/env bash
# Usage: install.sh PROVIDER COMMAND
# Puts the provider in the folder that Terraform and OpenTofu both search before any registry,
# and the cloudless command in BINDIR, by default ~/.local/bin.
set -euo pipefail
provider=$1
command=$2

bin=${BINDIR:-$HOME/.local/bin}
# Only bash expands the tilde in `make install BINDIR=~/bin`.
[[ $bin != \~/* ]] || bin=$HOME/${bin#\~/}
if ! { mkdir -p -- "$bin" && install -- "$command" "$bin/cloudless"; }; then
  echo "Cannot install the cloudless command in $bin. Name another folder: make install BINDIR=FOLDER" >&2
  exit 1
fi
echo "Installed the cloudless command in $bin"
[[ $(command -v cloudless) -ef $bin/cloudless ]] || echo "To run it by name, put that folder first on PATH."

# Not ~/.terraform.d: once that exists, OpenTofu stops reading its credentials from XDG_CONFIG_HOME.
if [ "$(uname)" = Darwin ]; then
  mirror="$HOME/Library/Application Support/io.terraform/plugins"
elif [[ ${XDG_DATA_HOME-} == /* ]]; then
  mirror=$XDG_DATA_HOME/terraform/plugins
else
  mirror=$HOME/.local/share/terraform/plugins
fi

version=$("$provider" -version)
platform=$(go env GOOS)_$(go env GOARCH)
for registry in registry.terraform.io registry.opentofu.org; do
  folder=$mirror/$registry/cloudless/cloudless/$version/$platform
  mkdir -p "$folder"
  install "$provider" "$folder/terraform-provider-cloudless_v$version"
done
echo "Installed cloudless/cloudless $version for Terraform and OpenTofu in $mirror"
