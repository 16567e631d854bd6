# cloud-init brings a VM's keys and network. It runs as for a first boot not only on the image, but
# also after an install over a stock image and whenever the platform changes the instance ID.
{
  config,
  lib,
  pkgs,
  ...
}:
let
  # NixOS sets these with mkDefault. This priority beats that and still yields to the user.
  preferred = lib.mkOverride 900;

  # User data beats cloud.cfg, and part of it is the platform's, written for Ubuntu.
  # The file that CLOUD_CFG names beats user data.
  enforced = (pkgs.formats.yaml { }).generate "cloud-init-enforced.cfg" {
    # Deployments pin the host key. NixOS makes those that are missing.
    ssh_deletekeys = false;
    ssh_genkeytypes = [ ];
    # Otherwise root's keys are rewritten to print a message and log out.
    disable_root = false;
    # An expired password stops even a login by key from running a command.
    chpasswd.expire = false;
    # sshd_config is in the store, where cloud-init cannot edit it.
    ssh_pwauth = null;
  };

  # NixOS puts cloud-init on the PATH of its units alone. A stage that is run by hand must keep the host keys too.
  command = pkgs.writeShellScriptBin "cloud-init" ''
    CLOUD_CFG=${enforced} exec ${pkgs.cloud-init}/bin/cloud-init "$@"
  '';

  # cloud-init writes its users' sudo rules to this folder and, once, appends this line to /etc/sudoers.
  # Every activation writes that file anew, so the line has to be part of the system.
  sudoRules = "/etc/sudoers.d";
  includeSudoRules = "@includedir ${sudoRules}";

  # The build checks the file with visudo, and that of sudo-rs refuses a folder that the build does not have.
  sudoersForSudoRs =
    pkgs.runCommand "sudoers" { src = pkgs.writeText "sudoers-in" config.security.sudo-rs.configFile; }
      ''
        ${pkgs.buildPackages.sudo-rs}/bin/visudo -f $src -c
        printf '\n%s\n' '${includeSudoRules}' | cat $src - > $out
      '';
in
{
  config = lib.mkMerge [
    { services.cloud-init.enable = lib.mkDefault true; }

    (lib.mkIf config.services.cloud-init.enable {
      services.cloud-init = {
        network.enable = lib.mkDefault config.networking.useNetworkd;

        settings = {
          # KubeVirt offers one of the first two. Probing for other clouds would hold sshd up for minutes.
          datasource_list = lib.mkDefault [
            "NoCloud"
            "ConfigDrive"
            "None"
          ];
          preserve_hostname = preferred (config.networking.hostName != "");
          # Listing root would lock its password. Root gets the keys either way.
          users = preferred [ ];

          # The first stage ends before sshd starts, so with `ssh` in it the keys are there for the first login.
          cloud_init_modules = preferred [
            "seed_random"
            "bootcmd"
            "write_files"
            "update_hostname"
            "users_groups"
            "ssh"
          ];
          # No module touches a disk: after an install, disk_setup would get a second go at the data disks.
          cloud_config_modules = preferred [
            "set_passwords"
            "runcmd"
          ];
          cloud_final_modules = preferred [
            "write_files_deferred"
            "scripts_vendor"
            "scripts_per_once"
            "scripts_per_boot"
            "scripts_per_instance"
            "scripts_user"
            "keys_to_console"
            "phone_home"
            "final_message"
            "power_state_change"
          ];
        };
      };

      environment.systemPackages = [ command ];

      security.sudo.extraConfig = lib.mkBefore includeSudoRules;
      environment.etc.sudoers = lib.mkIf config.security.sudo-rs.enable {
        source = lib.mkForce sudoersForSudoRs;
      };
      # sudo-rs complains at every use while the folder is missing.
      systemd.tmpfiles.rules = [ "d ${sudoRules} 0750 root root" ];

      systemd.services =
        lib.genAttrs [ "cloud-init-local" "cloud-init" "cloud-config" "cloud-final" ]
          (_: {
            environment.CLOUD_CFG = enforced;
            # These are stages of a boot. Run again by a deploy, they would set the network up under its feet.
            restartIfChanged = false;
            # Commands meant for Ubuntu fail here, and a failed unit fails every switch.
            # `cloud-init status --long` still lists the errors.
            serviceConfig.SuccessExitStatus = [ 1 ];
          });
    })

    (lib.mkIf config.services.cloud-init.enable {
      systemd.services.cloud-init-local = {
        # cloud-init's networkd files name each interface as it is called at that moment. If udev has yet to
        # rename eth0, they match nothing afterwards, and static addresses and the choice of default route are lost.
        serviceConfig.ExecStartPre = [ "-${config.systemd.package}/bin/udevadm settle" ];
        postStart = builtins.readFile ./choose-network.sh;
      };
    })
  ];
}
