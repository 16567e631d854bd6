#!/usr/bin/env bash
# Writes the hash of what `go mod vendor` gives into the Nix package.
set -euo pipefail
cd "$(dirname "$0")/.."
file=nix/go-package.nix

# Nix does not hash a path that has a symbolic link in it, as macOS's temporary folders do.
work=$(cd "$(mktemp -d)" && pwd -P)
trap 'rm -rf "$work"' EXIT

go mod vendor -o "$work/vendor"
hash=$(nix --extra-experimental-features nix-command hash path --type sha256 --sri "$work/vendor")
sed "s|vendorHash = \".*\";|vendorHash = \"$hash\";|" $file >"$work/new"
cat "$work/new" >$file
echo "$file: vendorHash is $hash"
