#!/bin/sh
# Stand-in for the boot loader and the initrd: activates the default system and starts systemd.
set -eu
"$(readlink -e /boot/default)/activate"
ln -sfn "$(readlink -e /boot/default)" /run/booted-system
exec /usr/lib/systemd/systemd --unit=multi-user.target
