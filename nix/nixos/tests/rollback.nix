# The real provider deploys to real NixOS, then deploys a system that locks it out, and the host goes back.
# A second host, which boots through GRUB, goes back from a kernel that panics.
{ pkgs, cli }:
let
  inherit (pkgs) lib;
  keys = import (pkgs.path + "/nixos/tests/ssh-keys.nix") pkgs;
  systemsOf = node: lib.mapAttrs (_: release: release.system.build.toplevel) node.system.build.releases;

  # A release extends the very node, so it keeps the node's address, mounts and test shell.
  releaseOf =
    extendModules: name: module:
    (extendModules {
      modules = [
        module
        { environment.etc.release.text = name; }
      ];
    }).config;

  server = {
    services.openssh.enable = true;
    users.users.root.openssh.authorizedKeys.keys = [ keys.snakeOilEd25519PublicKey ];
    # Test nodes cannot switch by default.
    system.switch.enable = true;
  };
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
          additionalPaths = lib.attrValues (systemsOf nodes.host // systemsOf nodes.grub);
        };
        nix.settings.substituters = lib.mkForce [ ];
      };

    host =
      { extendModules, ... }:
      let
        release = releaseOf extendModules;
      in
      {
        imports = [ server ];

        # QEMU loads this node's kernel without a boot loader.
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

    grub =
      { extendModules, ... }:
      let
        release = releaseOf extendModules;
      in
      {
        imports = [ server ];
        virtualisation.useBootLoader = true;

        system.build.releases = {
          # The kernel finds no init in the initrd, and cannot mount the root without one.
          panicking = release "panicking" { boot.kernelParams = [ "rdinit=/missing" ]; };
          rebooting = release "rebooting" { boot.kernelParams = [ "cloudless.test=1" ]; };
        };
      };
  };

  testScript =
    { nodes, ... }:
    ''
      releases = ${builtins.toJSON (systemsOf nodes.host // systemsOf nodes.grub)}
      profile = "/nix/var/nix/profiles/system"

      def terraform(command, release, node="host"):
          return (
              f"cd /root/infra && HOME=/root ${lib.getExe cli} {command} -no-color -input=false"
              f" -state={node}.tfstate -var host={node} -var system={releases[release]} 2>&1"
          )

      def ssh(node, command):
          return deployer.wait_until_succeeds(
              "ssh -n -i /root/key -o BatchMode=yes -o ConnectTimeout=10 -o StrictHostKeyChecking=no"
              f" -o UserKnownHostsFile=/dev/null root@{node} '{command}'"
          )

      # The test's own shell on a node does not outlast a reboot that the test did not ask for.
      def expect_booted(system):
          links = ssh("grub", f"readlink -f /run/booted-system {profile}").split()
          assert links == [system, system], links
          assert "cloudless_trial" not in ssh("grub", "cat /boot/grub/grub.cfg /boot/grub/grubenv")

      def expect_good_release():
          host.wait_until_succeeds(f"test $(readlink -f /run/current-system) = {releases['good']}")
          host.succeed(f"test $(readlink -f {profile}) = {releases['good']}", "grep -x good /etc/release")
          # An empty plan is no proof of a login, since a host that does not answer only warns.
          ssh("host", "true")
          deployer.succeed(terraform("plan -detailed-exitcode", "good"))

      grub.start(allow_reboot=True)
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

      with subtest("a kernel that panics is booted once, and the old system comes back"):
          first = ssh("grub", "readlink -f /run/booted-system").strip()
          output = deployer.fail(terraform("apply -auto-approve", "panicking", "grub"))
          assert "The new system did not boot" in output, output
          grub.wait_for_console_text("Kernel panic")
          expect_booted(first)

      with subtest("a system that boots on trial becomes the default"):
          deployer.succeed(terraform("apply -auto-approve", "rebooting", "grub"))
          expect_booted(releases["rebooting"])
          assert "cloudless.trial=" in ssh("grub", "cat /proc/cmdline")
    '';
}
