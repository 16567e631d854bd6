# The Terraform modules, side by side because they call each other.
{ runCommand }:
let
  modules = import ./source.nix {
    name = "cloudless-modules-source";
    root = ../modules;
    include = [ ".*" ];
    exclude = [ ".*(\\.md|/tests|/\\..*)" ];
  };
in
runCommand "cloudless-terraform-modules" {
  meta.description = "Terraform modules for NixOS servers on Fluence";
} "cp -r ${modules} $out"
