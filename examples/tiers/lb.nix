# A balancer. `terraform` holds the `values` of main.tf, and is empty in a build without Terraform.
{ terraform, ... }:
{
  networking.firewall.allowedTCPPorts = [ 80 ];

  services.haproxy = {
    enable = true;
    config = import ./haproxy.nix {
      listen = ":80";
      apps = terraform.apps or { };
    };
  };
}
