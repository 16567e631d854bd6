# The programs that a sandbox guest is made of. Guests need Linux.
{ pkgs }:
let
  # Only the one binary: its links would shadow coreutils.
  busybox = pkgs.runCommand "static-busybox" { } ''
    mkdir -p $out/bin
    ln -s ${pkgs.pkgsStatic.busybox}/bin/busybox $out/bin/
  '';
in
pkgs.lib.optionals pkgs.stdenv.hostPlatform.isLinux [
  busybox
  pkgs.bash
  pkgs.coreutils
  pkgs.cpio
  pkgs.findutils
  pkgs.gnugrep
  pkgs.gnused
  pkgs.gnutar
  pkgs.gzip
  pkgs.nix
  pkgs.openssh
  pkgs.util-linux
  pkgs.zstd
]
