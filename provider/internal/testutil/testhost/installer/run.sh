#!/bin/sh
# Stand-in for kexec/run of nixos-images' installer, for a guest that has no kernel of its own.
# It reboots the guest as the installer, with what the real one keeps: the host keys, read-only,
# and the keys of root and of the sudo user without their options. Other logins and sshd's port are lost.
set -eu
# shellcheck disable=SC1091 # A test writes it.
if [ -e /etc/before-kexec ]; then . /etc/before-kexec; fi
here=$(dirname "$0")

become_installer() {
  sleep 0.2
  cat /root/.ssh/authorized_keys /home/*/.ssh/authorized_keys | grep -o 'ssh-[^ ]* .*' | sort -u >/root/.ssh/carried
  rm -f /home/*/.ssh/authorized_keys /etc/ssh/sshd_config.d/*
  mv /root/.ssh/carried /root/.ssh/authorized_keys
  chmod 400 /etc/ssh/ssh_host_*
  install -D "$here/nixos-install" /root/.nix-profile/bin/nixos-install
  install -D "$here/nix-store" /root/installer-bin/nix-store
  echo "SetEnv PATH=/root/installer-bin:$(cat /sandbox/path)" >/etc/ssh/sshd_config.d/installer.conf
  install -D "$here/first-boot" /root/first-boot/init
  printf '%s\n' ID=nixos VARIANT_ID=installer 'PRETTY_NAME="NixOS installer (stand-in)"' >/etc/os-release
  # shellcheck disable=SC1091 # A test writes it.
  if [ -e /etc/before-installer ]; then . /etc/before-installer; fi
  reboot
}
become_installer >/dev/null 2>&1 &
