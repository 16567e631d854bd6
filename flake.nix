{
  description = "NixOS servers on the Fluence cloud, from Terraform or OpenTofu";

  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixos-26.11";

  outputs =
    { self, nixpkgs }:
    let
      systems = [
        "x86_64-linux"
        "aarch64-linux"
        "aarch64-darwin"
      ];
      perSystem = nixpkgs.lib.genAttrs systems;
      load =
        file:
        perSystem (
          system:
          import file {
            pkgs = nixpkgs.legacyPackages.${system};
            packages = self.packages.${system};
            inherit self nixpkgs;
          }
        );
    in
    {
      packages = load ./nix/packages.nix;
      apps = perSystem (system: {
        demo = {
          type = "app";
          program = nixpkgs.lib.getExe self.packages.${system}.demo;
          meta = { inherit (self.packages.${system}.demo.meta) description; };
        };
      });
      checks = load ./nix/checks;
      devShells = load ./nix/shells.nix;
      formatter = perSystem (system: nixpkgs.legacyPackages.${system}.nixfmt-tree);

      lib.mkTerraform = import ./nix/cli;
      overlays.default = import ./nix/overlay.nix;
      nixosModules.fluence = ./nix/nixos/fluence.nix;
      templates.default = {
        path = ./nix/template;
        description = "A NixOS web server on Fluence, managed by Terraform";
        welcomeText = builtins.readFile ./nix/template/README.md;
      };
    };
}
