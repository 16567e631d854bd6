# The database, on a data disk. Its protection in main.tf must be turned off and applied before a destroy.
{ lib, terraform, ... }:
{
  fluence.dataDisks.pg.mountPoint = "/var/lib/postgresql";
  networking.firewall.allowedTCPPorts = [ 5432 ];

  services.postgresql = {
    enable = true;
    enableTCPIP = true;
    ensureDatabases = [ "app" ];
    ensureUsers = [
      {
        name = "app";
        ensureDBOwnership = true;
      }
    ];
    # Any process on an app host may log in as app, with no password.
    authentication = lib.concatMapStrings (address: "host app app ${address}/32 trust\n") (
      lib.attrValues (terraform.apps or { })
    );
  };
}
