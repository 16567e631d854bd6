#!/bin/sh
# Stand-in for a NixOS activation script. It may start in a root that holds only the store, and links the rest to it.
set -eu
umask 022
system=@out@

# Usage: replace_link TARGET LINK
replace_link() {
  ln -sfn "$1" "$2.new"
  mv -fT "$2.new" "$2"
}

# Debian's programs look for their files under /usr.
replace_link "$(readlink $system/sw)" /usr
for folder in bin sbin lib lib64; do
  [ -L /$folder ] || ln -s usr/$folder /$folder
done
mkdir -p /etc/systemd /home /nix/var/nix/gcroots /root /run /tmp /var/lib /var/log
chmod 700 /root
chmod 1777 /tmp
[ -L /var/run ] || ln -s ../run /var/run

# As on NixOS, /etc is a real folder whose managed files are links through /etc/static, and other files stay.
# The account files are copies, and the folder of units is one link.
replace_link $system/etc /etc/static
replace_link /etc/static/systemd/system /etc/systemd/system
cd $system/etc
find . -path ./systemd/system -prune -o -type f -print | while read -r file; do
  file=${file#./}
  case $file in
  passwd | group) [ -e "/etc/$file" ] || install -m 644 "$file" /etc ;;
  shadow) [ -e "/etc/$file" ] || install -m 600 "$file" /etc ;;
  *) [ -L "/etc/$file" ] || { mkdir -p "$(dirname "/etc/$file")" && replace_link "/etc/static/$file" "/etc/$file"; } ;;
  esac
done
cd /
find /etc -type l | while read -r link; do
  if [ ! -e "$link" ] && [ "$(readlink "$link")" = "/etc/static${link#/etc}" ]; then rm "$link"; fi
done
# Without this file, systemd would take the first boot as its cue to enable every unit.
touch /etc/machine-id /etc/NIXOS

replace_link $system /run/current-system
ln -sfn /run/current-system /nix/var/nix/gcroots/current-system
