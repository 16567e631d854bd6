# What the script of rollback.nix takes for granted about its nodes. Running that test needs KVM and a binary cache,
# while these fail as soon as it is evaluated, which `make check-flake` does anywhere.
{ config, lib, ... }:
let
  inherit (config.nodes) deployer host grub;
  inherit (host.system.build) releases;

  grubReleases = lib.attrValues grub.system.build.releases;
  systems = map (release: "${release.system.build.toplevel}") (lib.attrValues releases ++ grubReleases);
  hostAndReleases = [ host ] ++ lib.attrValues releases;
  storeOf = node: map toString node.virtualisation.additionalPaths;

  scriptNames = path: lib.hasInfix (builtins.unsafeDiscardStringContext path) config.testScriptString;
  sameAsHost = get: lib.all (node: get node == get host) hostAndReleases;

  bootOf = node: {
    inherit (node.boot) kernelParams;
    initrd = "${node.system.build.initialRamdisk}";
  };

  rootKeys = node: node.users.users.root.openssh.authorizedKeys.keys;
  opensSsh = node: !node.networking.firewall.enable || lib.elem 22 node.networking.firewall.allowedTCPPorts;
  acceptsLogin = node: node.services.openssh.enable && rootKeys node != [ ] && opensSsh node;

  assumptions = {
    "the host's store holds its own system alone" =
      !host.virtualisation.mountHostNixStore && storeOf host == [ "${host.system.build.toplevel}" ];
    "the host's store can be pushed to" = host.virtualisation.writableStore && host.nix.enable;
    "the deployer's store holds every release" = lib.all (system: lib.elem system (storeOf deployer)) systems;
    "the script names the releases that the deployer holds" = lib.all scriptNames systems;
    "the deployer sees the files that the script names" = deployer.virtualisation.mountHostNixStore;
    "the deployer finds the host by name" =
      lib.hasInfix "${host.networking.primaryIPAddress} host\n" deployer.networking.extraHosts;

    "every system can be switched to" = lib.all (node: node.system.switch.enable) hostAndReleases;
    "no switch is inhibited" = sameAsHost (node: node.system.switch.inhibitors);
    "no system installs a boot loader" = lib.all (node: node.system.boot.loader.id == "") hostAndReleases;
    "a release keeps the host's address" = sameAsHost (node: node.networking.primaryIPAddress);
    "a release keeps the host's mounts" = sameAsHost (node: node.environment.etc.fstab.text);
    "a release keeps the test's shell running" = sameAsHost (node: node.systemd.units."backdoor.service".text);

    "the host lets the deployer in" = acceptsLogin host;
    "the good release lets the deployer in" = acceptsLogin releases.good;
    "the failing release lets the deployer in" = acceptsLogin releases.failing;
    "the keyless release lacks only the key" = rootKeys releases.keyless == [ ] && opensSsh releases.keyless;
    "the firewalled release lacks only the port" =
      rootKeys releases.firewalled != [ ] && !opensSsh releases.firewalled;
    "no release of the host needs a reboot" = sameAsHost bootOf;

    "the second host boots through GRUB" =
      !grub.virtualisation.directBoot.enable && grub.system.boot.loader.id == "grub";
    "the second host has a store of its own" = !grub.virtualisation.mountHostNixStore && grub.nix.enable;
    "the deployer finds the second host by name" =
      lib.hasInfix "${grub.networking.primaryIPAddress} grub\n" deployer.networking.extraHosts;
    "the second host and its releases let the deployer in" = lib.all acceptsLogin ([ grub ] ++ grubReleases);
    "each release of the second host needs a reboot" = lib.all (node: bootOf node != bootOf grub) grubReleases;
    "their kernel parameters leave room for a trial" = lib.all (
      node: lib.stringLength (toString node.boot.kernelParams) <= 750
    ) grubReleases;
  };
in
{
  assertions = lib.mapAttrsToList (assumption: holds: {
    assertion = holds;
    message = "The rollback test assumes that ${assumption}.";
  }) assumptions;
}
