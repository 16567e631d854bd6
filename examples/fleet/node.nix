# The install runs before any address is known, so `terraform` starts out empty.
{ lib, terraform, ... }:
{
  networking = {
    hostName = terraform.name or "node";
    hosts = lib.mapAttrs' (name: address: lib.nameValuePair address [ "${name}.internal" ]) (
      terraform.peers or { }
    );
  };

  nixpkgs.hostPlatform = "x86_64-linux";
  system.stateVersion = "26.11";
}
