{
  description = "NixOS servers on Fluence";

  inputs = {
    nixpkgs.url = "github:NixOS/nixpkgs/nixos-26.11";
    # Set this to your clone of Cloudless, or to a fork that your team can reach.
    cloudless.url = "git+file:///path/to/terraform-provider-cloudless";
    cloudless.inputs.nixpkgs.follows = "nixpkgs";
  };

  outputs =
    { nixpkgs, cloudless, ... }:
    let
      # The machines that run Terraform, not the servers.
      perSystem =
        outputs:
        nixpkgs.lib.genAttrs [ "x86_64-linux" "aarch64-linux" "aarch64-darwin" ] (
          system: outputs nixpkgs.legacyPackages.${system}
        );

      withProviders =
        pkgs: cli:
        cloudless.lib.mkTerraform {
          inherit pkgs cli;
          # init downloads nothing, so list every other provider here: p: [ p.hashicorp_random ]
          plugins = _: [ ];
        };

      # Entering the shell installs the modules and providers that editors, tflint and `validate` need.
      shell =
        pkgs: cli: languageServer:
        pkgs.mkShellNoCC {
          packages = [
            cli
            languageServer
            pkgs.tflint
          ];
          inherit (cli) shellHook;
        };
    in
    {
      nixosConfigurations.web = nixpkgs.lib.nixosSystem {
        modules = [
          cloudless.nixosModules.fluence
          ./web.nix
        ];
      };

      packages = perSystem (pkgs: {
        terraform = withProviders pkgs "terraform";
        opentofu = withProviders pkgs "opentofu";
        # It reads the state through the CLI that is named here.
        inherit (withProviders pkgs "terraform") cloudless;
      });

      devShells = perSystem (pkgs: {
        default = shell pkgs (withProviders pkgs "terraform") pkgs.terraform-ls;
        opentofu = shell pkgs (withProviders pkgs "opentofu") pkgs.tofu-ls;
      });
    };
}
