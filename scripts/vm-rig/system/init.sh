#!/bin/sh
# Stand-in for NixOS's second stage of booting: makes the store read-only, activates the system and starts systemd.
set -eu
system=@out@

mkdir -p /run
mount -t tmpfs -o mode=755 tmpfs /run
mount -o bind /nix/store /nix/store
mount -o remount,ro,bind /nix/store

echo "running activation script..."
$system/activate || echo "The activation failed." >&2
ln -s $system /run/booted-system
echo "starting systemd..."
exec /usr/lib/systemd/systemd
