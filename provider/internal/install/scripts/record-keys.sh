#!/bin/sh
# Runs as root on the stock system. Standard input has the keys that root is to have by default.
# The installer carries /etc/ssh/ssh_host_* over, so a resumed install finds the list there.
# $1, if given, is the key of this login. It may come from a place that the installer does not read.
set -eu
umask 077
cat >/etc/ssh/ssh_host_cloudless_keys

if [ -n "${1-}" ]; then
  mkdir -p /root/.ssh
  grep -qsxF "$1" /root/.ssh/authorized_keys || printf '\n%s\n' "$1" >>/root/.ssh/authorized_keys
fi
