# Packages that are links to the machine's programs. Each has only its own, so that a script
# which forgets a dependency fails here as it would with nixpkgs.
{ pkgs }:
let
  linked =
    name: programs:
    pkgs.runCommand name { inherit programs; } ''
      mkdir -p $out/bin
      for program in $programs; do
        if found=$(type -P $program); then ln -s "$found" $out/bin/$program; fi
      done
    '';

  # The deploy tests have recording stand-ins for these; here it only matters where they are found.
  placeholder =
    name:
    pkgs.writeShellApplication {
      inherit name;
      text = "echo carried ${name}";
    };
in
builtins.mapAttrs linked {
  bash = "bash sh";
  coreutils = "base64 basename basenc cat chmod chown cp cut date dirname env head id install ln ls mkdir mkfifo mktemp mv printf readlink realpath rm rmdir sha256sum sleep sort stat tail tee timeout touch tr uname wc";
  cpio = "cpio";
  curl = "curl";
  findutils = "find xargs";
  gitMinimal = "git";
  gnugrep = "grep";
  gnused = "sed";
  gnutar = "tar";
  gzip = "gzip";
  nix = "nix nix-build nix-env nix-instantiate nix-store";
  openssh = "ssh ssh-keygen sshd";
  qemu = "qemu-img qemu-system-x86_64";
  qemu_test = "qemu-img qemu-system-x86_64";
  terraform-ls = "terraform-ls";
  tflint = "tflint";
  tofu-ls = "tofu-ls";
  util-linux = "flock mount nsenter setsid unshare";
  zstd = "zstd";
}
// {
  pkgsStatic.busybox = linked "busybox" "busybox";
  nixos-rebuild-ng = placeholder "nixos-rebuild";
  # Version 0.1.0, which the test of an upgrade builds, carries this.
  nixos-anywhere = placeholder "nixos-anywhere";
}
