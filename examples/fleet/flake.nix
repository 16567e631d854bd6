{
  description = "NixOS hosts that know each other";

  inputs = {
    cloudless.url = "path:../..";
    nixpkgs.follows = "cloudless/nixpkgs";
  };

  outputs =
    { nixpkgs, cloudless, ... }:
    {
      nixosConfigurations.node = nixpkgs.lib.nixosSystem {
        modules = [
          cloudless.nixosModules.fluence
          ./node.nix
        ];
      };
    };
}
