{
  description = "Two balancers, three app hosts and a database";

  inputs = {
    cloudless.url = "path:../..";
    nixpkgs.follows = "cloudless/nixpkgs";
  };

  outputs =
    { nixpkgs, cloudless, ... }:
    let
      tier =
        name:
        nixpkgs.lib.nixosSystem {
          modules = [
            cloudless.nixosModules.fluence
            ./${name}.nix
            {
              networking.hostName = name;
              nixpkgs.hostPlatform = "x86_64-linux";
              system.stateVersion = "26.11";
            }
          ];
        };
    in
    {
      nixosConfigurations = nixpkgs.lib.genAttrs [ "lb" "app" "db" ] tier;
    };
}
