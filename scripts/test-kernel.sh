#!/bin/sh
# Unpacks Debian's cloud kernel in .tools/kernel, for the QEMU in which the disk scripts are tested.
# Installing the package instead would change this machine's boot menu.
set -eu
cd "$(dirname "$0")/.."
PATH=$PATH:/usr/sbin:/sbin

if [ "$(uname -sm)" != "Linux x86_64" ] || [ -n "${CLOUDLESS_TEST_KERNEL-}" ] || [ -d .tools/kernel ]; then
  exit 0
fi

package=$(LC_ALL=C apt-cache depends linux-image-cloud-amd64 2>/dev/null | sed -n 's/^ *Depends: \(linux-image-.*\)/\1/p')
if [ -z "$package" ]; then
  echo "The disk tests need a Linux kernel. Use 'nix develop', or on Debian run 'apt-get update'," >&2
  echo "or set CLOUDLESS_TEST_KERNEL to a kernel image and CLOUDLESS_TEST_MODULES to its lib/modules/VERSION." >&2
  exit 1
fi

echo "Unpacking $package in .tools/kernel"
mkdir -p .tools
download=$(mktemp -d .tools/kernel.XXXXXX)
trap 'rm -rf "$download"' EXIT
(cd "$download" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$package")
dpkg-deb --extract "$download"/*.deb "$download/root"
# From Debian 13 on, the modules are under /usr.
[ -d "$download/root/lib" ] || ln -s usr/lib "$download/root/lib"
depmod --basedir "$download/root" "${package#linux-image-}"
mv "$download/root" .tools/kernel
