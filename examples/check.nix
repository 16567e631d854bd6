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

  tiers = configurationsOf ./tiers;
  tiersWithValues = lib.mapAttrs (
    _:
    withValues {
      apps.a = "10.20.0.21";
      database = "10.20.0.31";
    }
  ) tiers;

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
assert lib.hasInfix "server a 10.20.0.21:8080" tiersWithValues.lb.config.services.haproxy.config;
builtins.deepSeq (map evaluate (
  [
    (withValues { greeting = "Hello"; } web)
    node
    db
  ]
  ++ lib.attrValues tiers
  ++ lib.attrValues tiersWithValues
)) pkgs.emptyFile
