# A bare NixOS for Fluence, there to be deployed to. It holds no key and no password.
{ pkgs }:
(pkgs.nixos (
  { lib, ... }:
  {
    imports = [ ./fluence.nix ];

    # The VM's name, from cloud-init.
    networking.hostName = "";
    documentation.enable = false;
    # Nothing here keeps state that a later release would have to migrate.
    system.stateVersion = lib.trivial.release;
  }
)).config.system.build.fluenceImage
