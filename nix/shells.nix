{ pkgs, packages, ... }:
let
  inherit (pkgs) lib;
  inherit (pkgs.stdenv) hostPlatform;
  clis = [
    packages.terraform
    packages.opentofu
  ];
in
{
  # A compiler for cgo would be of no use, and only lengthens the first download.
  default = pkgs.mkShellNoCC {
    packages =
      # First, so that it wins over the copies beside the CLIs, which each keep to their own CLI.
      [ packages.cloudless ]
      ++ clis
      ++ import ./guest-tools.nix { inherit pkgs; }
      ++ import ./linters.nix { inherit pkgs; }
      ++ [
        pkgs.curl
        pkgs.fish
        pkgs.gitMinimal
        pkgs.gnumake
        pkgs.gnupg
        pkgs.go
        pkgs.golangci-lint
        pkgs.goreleaser
        pkgs.nix
        pkgs.tcsh
        pkgs.terraform-plugin-docs
        pkgs.tflint
        pkgs.wget
        pkgs.zstd
      ]
      ++ lib.optionals hostPlatform.isLinux [
        pkgs.dbus
        pkgs.debootstrap
        pkgs.dosfstools
        pkgs.dpkg
        pkgs.e2fsprogs
        pkgs.haproxy
        pkgs.kmod
        pkgs.lvm2
        # A Mac keeps Apple's ssh, since this one rejects an ssh_config with UseKeychain.
        pkgs.openssh
        pkgs.mtools
        pkgs.perl
        pkgs.qemu_test
        pkgs.systemd
      ]
      ++ lib.optional (hostPlatform.system == "x86_64-linux") pkgs.syslinux;

    env = {
      CGO_ENABLED = 0;
      # The tests and the demo run the provider of the working tree, so they need CLIs without the built one.
      CLOUDLESS_PLAIN_CLIS = lib.makeBinPath (map (cli: cli.unwrapped) clis);
    }
    // lib.optionalAttrs (hostPlatform.system == "x86_64-linux") {
      CLOUDLESS_TEST_KERNEL = "${pkgs.linux}/bzImage";
      CLOUDLESS_TEST_MODULES = "${pkgs.linux.modules}/lib/modules/${pkgs.linux.modDirVersion}";
    };
  };
}
