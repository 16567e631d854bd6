{
  pkgs,
  packages,
  self,
  ...
}:
let
  provider = pkgs.callPackage ./provider.nix { };
  mkTerraform = cli: self.lib.mkTerraform { inherit pkgs cli; };
in
{
  default = provider;
  terraform-provider-cloudless = provider;
  terraform = mkTerraform "terraform";
  opentofu = mkTerraform "opentofu";
  terraform-modules = pkgs.callPackage ./terraform-modules.nix { };
  cloudless = pkgs.callPackage ./command.nix { };
  cloudless-sandbox = pkgs.callPackage ./sandbox.nix { };
  demo = import ./demo.nix { inherit pkgs packages; };
}
// pkgs.lib.optionalAttrs pkgs.stdenv.hostPlatform.isLinux {
  image = import ./nixos/image.nix { inherit pkgs; };
}
