#!/bin/sh
# A stand-in for nixos-rebuild. It records its arguments, one call a line, and
# takes the real one's steps with real Nix and ssh.
# shellcheck disable=SC2086,SC2029 # flags are split on purpose, and paths expand on this side
set -eu
printf '%s\n' "$*" >>"$0.calls"

action=$1 target='' builder='' flake='' file='' system='' specialisation='' evaluation=''
while shift && [ $# -gt 0 ]; do
  case $1 in
  --target-host) target=$2 ;;
  --build-host) builder=$2 ;;
  --flake) flake=$2 ;;
  --file) file=$2 ;;
  --store-path) system=$2 ;;
  --specialisation | -c) specialisation=/specialisation/$2 ;;
  --impure) evaluation="$evaluation $1" ;;
  esac
done

if [ -n "$system" ]; then
  nix-copy-closure --to "$target" "$system"
else
  if [ -n "$file" ]; then
    derivation=$(nix-instantiate "$file" --attr config.system.build.toplevel)
  else
    derivation=$(nix --extra-experimental-features 'nix-command flakes' eval --raw $evaluation \
      "${flake%%#*}#nixosConfigurations.\"${flake#*#}\".config.system.build.toplevel.drvPath")
  fi
  nix-copy-closure --to "$builder" "$derivation"
  system=$(ssh $NIX_SSHOPTS "$builder" -- nix-store --realise "$derivation" --option sandbox false)
  if [ "$builder" != "$target" ]; then
    nix --extra-experimental-features nix-command copy --from "ssh://$builder" --to "ssh://$target" "$system"
  fi
fi

if [ "$action" = switch ] || [ "$action" = boot ]; then
  ssh $NIX_SSHOPTS "$target" -- nix-env -p /nix/var/nix/profiles/system --set "$system"
fi
ssh $NIX_SSHOPTS "$target" -- "$system$specialisation/bin/switch-to-configuration" "$action"
