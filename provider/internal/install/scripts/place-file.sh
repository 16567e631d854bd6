#!/bin/sh
# Usage: place-file.sh FILE MODE
# Runs as root in the installer. Standard input becomes the file, which is root's for now.
set -eu
file=$1

umask 022
mkdir -p "${file%/*}/"
# As after a deployment, anyone may reach a secret that is theirs, but nobody may list the others.
case $file in
/mnt/var/lib/cloudless/secrets/*) chmod 711 /mnt/var/lib/cloudless/secrets ;;
esac

# An earlier run's activation may have put a link there, which would lead out of /mnt.
rm -f "$file"
umask 077
cat >"$file"
chmod "$2" "$file"
