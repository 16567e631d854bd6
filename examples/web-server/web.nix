# `terraform` holds the `values` of main.tf, and is empty in a build without Terraform.
{ pkgs, terraform, ... }:
let
  site = pkgs.writeTextDir "index.txt" (terraform.greeting or "Hello");
in
{
  networking = {
    hostName = "web";
    firewall.allowedTCPPorts = [ 80 ];
  };

  services.nginx = {
    enable = true;
    virtualHosts.web.locations."/" = {
      root = site;
      index = "index.txt";
    };
  };

  nixpkgs.hostPlatform = "x86_64-linux";
  system.stateVersion = "26.11";
}
