{
  description = "One NixOS web server";

  inputs = {
    cloudless.url = "path:../..";
    nixpkgs.follows = "cloudless/nixpkgs";
  };

  outputs =
    { nixpkgs, cloudless, ... }:
    {
      nixosConfigurations.web = nixpkgs.lib.nixosSystem {
        modules = [
          cloudless.nixosModules.fluence
          ./web.nix
        ];
      };
    };
}
