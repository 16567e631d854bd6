# What a NixOS system needs to run as a Fluence guest. Fluence runs its VMs on KubeVirt.
{
  config,
  lib,
  pkgs,
  modulesPath,
  ...
}:
let
  sshd = config.services.openssh;

  readsProvidedKeys = lib.any (file: lib.elem file sshd.authorizedKeysFiles) [
    "%h/.ssh/authorized_keys"
    ".ssh/authorized_keys"
  ];
  declaresKeys = lib.any (
    user: user.openssh.authorizedKeys.keys != [ ] || user.openssh.authorizedKeys.keyFiles != [ ]
  ) (lib.attrValues config.users.users);
in
{
  imports = [
    (modulesPath + "/profiles/qemu-guest.nix")
    ./boot.nix
    ./cloud-init.nix
    ./data-disks.nix
    ./disk.nix
  ];

  # Lets a configuration that reads Terraform's values evaluate without Terraform. The priority
  # is the weakest there is, so a default of the user's own wins too.
  _module.args.terraform = lib.mkOptionDefault { };

  services = {
    openssh = {
      enable = lib.mkDefault true;
      # The root password that Fluence sets is meant for the serial console alone.
      settings = {
        PasswordAuthentication = lib.mkDefault false;
        KbdInteractiveAuthentication = lib.mkDefault false;
      };
    };

    qemuGuest.enable = lib.mkDefault true;
  };

  # Fluence sets the console's root password through the agent, which runs chpasswd.
  systemd.services.qemu-guest-agent = lib.mkIf config.services.qemuGuest.enable {
    path = [ pkgs.shadow ];
  };

  networking = {
    # cloud-init writes its network configuration for networkd only.
    useNetworkd = lib.mkDefault true;
    # With a private and a public interface, a packet may come in by the one that lacks the default route.
    firewall.checkReversePath = lib.mkDefault "loose";
  };

  # An interface that cloud-init leaves out gets DHCP, but must not take the default route from one that it set up.
  systemd.network.networks."99-ethernet-default-dhcp" =
    lib.mkIf (config.networking.useNetworkd && config.networking.useDHCP)
      {
        dhcpV4Config.RouteMetric = lib.mkDefault 2048;
        ipv6AcceptRAConfig.RouteMetric = lib.mkDefault 2048;
      };

  warnings = lib.optional (sshd.enable && !readsProvidedKeys && !declaresKeys) ''
    sshd does not read /root/.ssh/authorized_keys, where the VM's keys are, and no user declares a key.
    Set users.users.root.openssh.authorizedKeys.keys, or turn services.openssh.authorizedKeysInHomedir back on.
  '';
}
