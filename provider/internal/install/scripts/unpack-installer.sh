#!/bin/sh
# Usage: unpack-installer.sh upload|curl|wget [SHA256]
# Runs as root on the stock system. Unpacks the installer and prints its size in KiB.
# Standard input has the tarball, or what the downloader is to read: a URL may hold a token,
# which must not show in the list of processes.
set -eu
folder=/root/cloudless-installer
tarball=$folder/installer.tar

refuse() {
  rm -rf $folder
  echo "$*" >&2
  exit 1
}

rm -rf $folder
mkdir -m 700 $folder
case $1 in
upload) cat >$tarball || refuse "The installer could not be saved in $folder. Make room on that disk." ;;
curl) curl --config - --globoff --fail --location --silent --show-error --output $tarball \
  --retry 3 --connect-timeout 30 --speed-limit 1000 --speed-time 60 ;;
wget) wget --input-file - --quiet --output-document $tarball --tries 4 --timeout 60 ;;
esac || refuse "The host could not download the installer ($1 ended with status $?)." \
  "Check the URL and the host's way to the internet, or download the tarball yourself and give its path as kexec."

if [ -n "${2-}" ]; then
  found=$(sha256sum <$tarball)
  [ "${found%% *}" = "$2" ] ||
    refuse "The installer has the SHA-256 ${found%% *}, but kexec_sha256 is $2." \
      "nixos-images replaces its tarballs every week: keep a copy of the one that you checked, and give it as kexec."
fi

tar -xf $tarball -C $folder || refuse "The installer could not be unpacked. Check that kexec names a tarball."
rm $tarball
[ -x $folder/kexec/run ] || refuse "The tarball has no kexec/run. Give a kexec installer of nixos-images as kexec."
du -sk $folder | cut -f 1
