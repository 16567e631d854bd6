#!/bin/sh
# Writes the entries that default.nix passes as pathN, kindN and contentNPath.
# shellcheck disable=SC2154 # Nix sets the variables
set -eu
box() { "$toolbox/busybox" "$@"; }

for i in $indices; do
  eval "file=\$out/\$path$i kind=\$kind$i content=\$content${i}Path"
  box mkdir -p "${file%/*}"
  case $kind in
  text) box cat "$content" >"$file" ;;
  link) box ln -s "$(box cat "$content")" "$file" ;;
  script) box sed "s|@out@|$out|g" "$content" >"$file" && box chmod +x "$file" ;;
  esac
done
