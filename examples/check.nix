# Evaluates the examples' NixOS configurations, without values and with them. Warnings fail it.
{
  pkgs,
  nixpkgs,
  cloudless,
}:
let
  inherit (pkgs) lib;

  configurationsOf =
    example:
    ((import (example + "/flake.nix")).outputs { inherit nixpkgs cloudless; }).nixosConfigurations;
  withValues = terraform: system: system.extendModules { specialArgs = { inherit terraform; }; };

  inherit (configurationsOf ./web-server) web;
  inherit (configurationsOf ./fleet) node;

  db = withValues {
    name = "db";
    peers.app = "10.20.0.5";
  } node;

  evaluate =
    { config, ... }:
    assert lib.assertMsg (config.warnings == [ ]) (lib.concatLines config.warnings);
    [
      config.system.build.toplevel.drvPath
      config.system.build.diskoScript.drvPath
    ];
in
assert db.config.networking.hosts."10.20.0.5" == [ "app.internal" ];
builtins.deepSeq (map evaluate [
  (withValues { greeting = "Hello"; } web)
  node
  db
]) pkgs.emptyFile
