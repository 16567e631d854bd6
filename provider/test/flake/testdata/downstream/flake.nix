{
  description = "The ways in which another repository uses this flake";

  inputs = {
    nixpkgs.url = "github:NixOS/nixpkgs/nixos-26.11";
    cloudless.url = "git+file:///path/to/terraform-provider-cloudless";
    cloudless.inputs.nixpkgs.follows = "nixpkgs";
  };

  outputs =
    { nixpkgs, cloudless, ... }:
    {
      packages = builtins.mapAttrs (
        system: ours:
        let
          pkgs = nixpkgs.legacyPackages.${system};
          unfree = import nixpkgs {
            inherit system;
            config.allowUnfree = true;
            overlays = [ cloudless.overlays.default ];
          };
          plugins = p: [
            p.hashicorp_null
            p.acme_widget
          ];
          with' = cli: cloudless.lib.mkTerraform { inherit pkgs cli plugins; };
        in
        {
          terraform = with' pkgs.terraform;
          tofu = with' "opentofu";
          chained = ours.terraform.withPlugins plugins;
          misspelt = with' "terraforn";

          stock-terraform = unfree.terraform.withPlugins (_: [ ours.default ]);
          stock-tofu = pkgs.opentofu.withPlugins (_: [ ours.default ]);
          overlay-terraform = unfree.terraform.withPlugins (p: [ p.cloudless_cloudless ]);
          overlay-tofu = unfree.opentofu.withPlugins (_: [ unfree.terraform-provider-cloudless ]);
          overlay-cloudless = unfree.cloudless;
          refused = pkgs.terraform;
        }
      ) cloudless.packages;
    };
}
