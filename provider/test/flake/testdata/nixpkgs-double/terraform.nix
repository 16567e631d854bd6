{ pkgs, machine }:
let
  inherit (pkgs) lib;

  # nixpkgs patches init to take NIX_TERRAFORM_PLUGIN_DIR as its last -plugin-dir.
  patched =
    program: license:
    pkgs.runCommand program
      {
        meta = {
          inherit license;
          mainProgram = program;
        };
      }
      ''
        mkdir -p $out/bin
        cat - ${./patched-cli.sh} >$out/bin/$name <<EOF
        #!${machine.bash}
        real_cli=$(printf %q "$(type -P $name)")
        EOF
        chmod +x $out/bin/$name
      '';

  withPlugins =
    cli: registry: choose:
    let
      plugins = choose pkgs.terraform-providers;
    in
    (
      if plugins == [ ] then
        cli
      else
        pkgs.runCommand "${cli.name}-with-plugins" {
          inherit plugins registry;
          inherit (cli) meta;
          program = lib.getExe cli;
        } "source ${./with-plugins.sh}"
    )
    // {
      version = "1";
      withPlugins = more: withPlugins cli registry (providers: more providers ++ plugins);
      overrideAttrs = change: withPlugins (cli.overrideAttrs change) registry choose;
    };

  # Enough for init. When started, it says what it is instead of speaking the plugin protocol.
  standInProvider =
    address: version:
    pkgs.runCommand "stand-in-provider" { } ''
      file=$out/libexec/terraform-providers/${address}/${version}/${pkgs.go.GOOS}_${pkgs.go.GOARCH}/terraform-provider-${baseNameOf address}_${version}
      printf '#!/bin/sh\necho %s\n' "${address} ${version} $revision" | install -D /dev/stdin $file
    '';
in
{
  terraform = withPlugins (patched "terraform" lib.licenses.bsl11) "registry.terraform.io" (_: [ ]);
  opentofu = withPlugins (patched "tofu" lib.licenses.mpl20) "registry.opentofu.org" (_: [ ]);

  terraform-providers = {
    hashicorp_null = standInProvider "registry.terraform.io/hashicorp/null" machine.nullVersion;
    acme_widget = standInProvider "providers.example.org/Acme/widget" "1.0.0";
  };
}
