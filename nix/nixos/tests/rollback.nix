# The real provider deploys to real NixOS, then deploys a system that locks it out, and the host goes back.
{ pkgs, cli }:
let
  inherit (pkgs) lib;
  keys = import (pkgs.path + "/nixos/tests/ssh-keys.nix") pkgs;
  systemsOf = node: lib.mapAttrs (_: release: release.system.build.toplevel) node.system.build.releases;
in
pkgs.testers.runNixOSTest {
  name = "cloudless-rollback";
  imports = [ ./rollback-assumptions.nix ];

  # By default every path that the script names is put into the host's store, and nothing would be left to push.
  includeTestScriptReferences = false;

  nodes = {
    deployer =
      { nodes, ... }:
      {
        environment.systemPackages = [ cli ];
        virtualisation = {
          memorySize = 2048;
          additionalPaths = lib.attrValues (systemsOf nodes.host);
        };
        nix.settings.substituters = lib.mkForce [ ];
      };

    host =
      { extendModules, ... }:
      let
        # A release extends this very node, so it keeps the node's address, mounts and test shell.
        release =
          name: module:
          (extendModules {
            modules = [
              module
              { environment.etc.release.text = name; }
            ];
          }).config;
      in
      {
        services.openssh.enable = true;
        users.users.root.openssh.authorizedKeys.keys = [ keys.snakeOilEd25519PublicKey ];

        # Test nodes cannot switch by default, and QEMU loads their kernel without a boot loader.
        system.switch.enable = true;
        boot.loader.grub.enable = false;
        virtualisation = {
          # A store of its own, so that a release is there only once it has been pushed.
          useNixStoreImage = true;
          writableStore = true;
        };

        system.build.releases = {
          good = release "good" { };
          keyless = release "keyless" { users.users.root.openssh.authorizedKeys.keys = lib.mkForce [ ]; };
          # The firewall still lets the open connection through, so only a new one shows the damage.
          firewalled = release "firewalled" { services.openssh.openFirewall = false; };
          failing = release "failing" {
            systemd.services.doomed = {
              wantedBy = [ "multi-user.target" ];
              serviceConfig.Type = "oneshot";
              script = "exit 1";
            };
          };
        };
      };
  };

  testScript =
    { nodes, ... }:
    ''
      releases = ${builtins.toJSON (systemsOf nodes.host)}
      profile = "/nix/var/nix/profiles/system"

      def terraform(command, release):
          return (
              f"cd /root/infra && HOME=/root ${lib.getExe cli} {command} -no-color -input=false"
              f" -var system={releases[release]} 2>&1"
          )

      def expect_good_release():
          host.wait_until_succeeds(f"test $(readlink -f /run/current-system) = {releases['good']}")
          host.succeed(f"test $(readlink -f {profile}) = {releases['good']}", "grep -x good /etc/release")
          # An empty plan is no proof of a login, since a host that does not answer only warns.
          deployer.wait_until_succeeds(
              "ssh -n -i /root/key -o BatchMode=yes -o ConnectTimeout=10 -o StrictHostKeyChecking=no"
              " -o UserKnownHostsFile=/dev/null root@host true"
          )
          deployer.succeed(terraform("plan -detailed-exitcode", "good"))

      start_all()
      host.wait_for_unit("multi-user.target")
      deployer.wait_for_unit("multi-user.target")
      # An installed NixOS has this profile; a test node does not.
      host.succeed(f"nix-env --profile {profile} --set $(readlink -f /run/current-system)")
      deployer.succeed(
          "install -m 600 ${keys.snakeOilEd25519PrivateKey} /root/key",
          "install -D -m 644 ${./rollback.tf} /root/infra/main.tf",
          "cd /root/infra && HOME=/root ${lib.getExe cli} init -input=false",
      )

      with subtest("a release is pushed, activated and made the one to boot"):
          host.fail(f"test -e {releases['good']}")
          deployer.succeed(terraform("apply -auto-approve", "good"))
          expect_good_release()

      for release in ["keyless", "firewalled", "failing"]:
          with subtest(f"the {release} release is rolled back"):
              output = deployer.fail(terraform("apply -auto-approve", release))
              # The error must come from activating the release, not from anything before that.
              host.wait_until_succeeds(
                  f"journalctl --grep 'switching to system configuration {releases[release]}'", timeout=60
              )
              assert release != "failing" or "doomed.service" in output, output
              expect_good_release()
    '';
}
