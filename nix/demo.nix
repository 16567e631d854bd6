{ pkgs, packages }:
let
  source = import ./source.nix {
    name = "cloudless-demo-source";
    include = [
      "scripts/demo(-common)?\\.sh"
      "(examples/sandbox|nix/stand-in)/.*"
    ];
    exclude = [ ".*\\.md" ];
  };
in
import ./script.nix { inherit pkgs; } {
  name = "cloudless-demo";
  # OpenTofu, because no binary cache has Terraform.
  runtimeEnv.CLOUDLESS_DEMO_CLI = pkgs.lib.getExe packages.opentofu;
  runtimeInputs = import ./guest-tools.nix { inherit pkgs; } ++ [
    (packages.cloudless-sandbox.override { withQemu = false; })
    packages.opentofu.cloudless
    pkgs.bash
    pkgs.coreutils
    pkgs.curl
    pkgs.gnugrep
    pkgs.gnused
  ];
  text = "exec bash ${source}/scripts/demo.sh";
  meta.description = "Rents a VM in the local sandbox, deploys to it and cleans up";
}
