#!/bin/sh
# Runs as root on the stock system. Adds the key $1 to a file that kexec carries into the installer.
set -eu
umask 077
mkdir -p /root/.ssh
printf '\n%s\n' "$1" >>/root/.ssh/authorized_keys
