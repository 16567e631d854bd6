# An app host, with nginx in the place of your application. It knows the database as db.internal.
{ lib, terraform, ... }:
{
  networking = {
    firewall.allowedTCPPorts = [ 8080 ];
    hosts = lib.optionalAttrs (terraform ? database) { ${terraform.database} = [ "db.internal" ]; };
  };

  services.nginx = {
    enable = true;
    virtualHosts.app = {
      listen = [
        {
          addr = "0.0.0.0";
          port = 8080;
        }
      ];
      locations = {
        "/".return = "200 'Hello from the app tier'";
        # The balancers ask here. The hooks of main.tf make and delete the file, which outlasts a reboot.
        "= /ready".extraConfig = ''
          if (-e /var/lib/drained) { return 503; }
          return 200;
        '';
      };
    };
  };
}
