{
  pkgs,
  packages,
  self,
  nixpkgs,
}:
let
  inherit (pkgs) lib;
  inherit (pkgs.stdenv) hostPlatform;

  # Runs a script in a writable copy of a folder.
  check =
    name: folder: tools: script:
    pkgs.runCommand "cloudless-${name}"
      {
        nativeBuildInputs = tools;
        # The CLIs talk to providers over a local socket.
        __darwinAllowLocalNetworking = true;
      }
      ''
        export HOME=$TMPDIR CHECKPOINT_DISABLE=1
        cp -R --no-preserve=mode ${folder} work
        cd work
        ${script}
        touch $out
      '';

  linters = import ../linters.nix { inherit pkgs; };

  template = (import ../template/flake.nix).outputs {
    inherit nixpkgs;
    cloudless = self;
  };
in
import ./go.nix { inherit pkgs packages self; }
// {
  inherit (packages) cloudless cloudless-sandbox;

  lint = check "lint" self linters ''
    find . -name '*.sh' -exec shellcheck --external-sources .ci/run {} +
    statix check
    actionlint .github/workflows/*
  '';

  # Only what `make lint` checks too. That leaves out the layout of Nix files, since nixfmt comes from nixpkgs alone.
  formatting = check "formatting" self [ pkgs.opentofu ] ''
    tofu fmt -check -diff -recursive
  '';

  # On every system, against the one lock file that the template ships.
  template-terraform = check "template-terraform" ../template [ packages.terraform ] ''
    terraform init -lockfile=readonly
    terraform validate
  '';

  template-opentofu = check "template-opentofu" ../template [ packages.opentofu ] ''
    tofu init
    tofu validate
  '';

  template-evaluates = builtins.deepSeq [
    template.nixosConfigurations.web.config.system.build.toplevel.drvPath
    template.nixosConfigurations.web.config.system.build.diskoScript.drvPath
    template.packages.${hostPlatform.system}.terraform.drvPath
    template.packages.${hostPlatform.system}.opentofu.drvPath
    template.packages.${hostPlatform.system}.cloudless.drvPath
    template.devShells.${hostPlatform.system}.default.drvPath
    template.devShells.${hostPlatform.system}.opentofu.drvPath
  ] pkgs.emptyFile;
}
// lib.optionalAttrs hostPlatform.isLinux {
  examples = import ../../examples/check.nix {
    inherit pkgs nixpkgs;
    cloudless = self;
  };
  nixos-data-disks = import ../nixos/tests/data-disks.nix { inherit pkgs; };
  nixos-module = import ../nixos/tests/module.nix { inherit pkgs; };
  nixos-rollback = import ../nixos/tests/rollback.nix {
    inherit pkgs;
    cli = packages.opentofu;
  };
}
