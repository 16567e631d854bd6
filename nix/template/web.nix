# `terraform` holds the `values` of main.tf. It is empty when you build without Terraform.
{ pkgs, terraform, ... }:
{
  nixpkgs.hostPlatform = "x86_64-linux";
  networking.hostName = "web";

  services.nginx = {
    enable = true;
    virtualHosts.default = {
      default = true;
      root = pkgs.writeTextDir "index.html" (terraform.greeting or "Hello");
    };
  };
  networking.firewall.allowedTCPPorts = [ 80 ];

  # The release that this server was first installed with. Leave it as it is when you upgrade.
  system.stateVersion = "26.11";
}
