# Mounts the data disks that Terraform has formatted. Nothing here ever formats one.
{
  config,
  lib,
  pkgs,
  utils,
  ...
}:
let
  # provider/internal/datadisk/disk.go has the same rules.
  reservedLabels = [
    "nixos"
    "cloudimg-rootfs"
    "cidata"
    "config-2"
  ];
  isLabel =
    name: lib.match "[a-z0-9]([a-z0-9-]{0,14}[a-z0-9])?" name != null && !lib.elem name reservedLabels;

  describe =
    name: settings:
    let
      mountUnit = "${utils.escapeSystemdPath settings.mountPoint}.mount";
    in
    {
      inherit name mountUnit;
      inherit (settings) mountPoint services;
    }
    // import ./data-disks-units.nix {
      inherit name mountUnit;
      resize2fs = lib.getExe' pkgs.e2fsprogs "resize2fs";
      systemctl = lib.getExe' config.systemd.package "systemctl";
    };

  disks = lib.mapAttrsToList describe config.fluence.dataDisks;
  forEachDisk = definitions: lib.mkMerge (map definitions disks);
  mountPoints = lib.catAttrs "mountPoint" disks;

  assertionsOf = disk: [
    {
      assertion = isLabel disk.name;
      message = ''
        fluence.dataDisks.${disk.name}: the name must be that of a disk with `format` in Terraform. It is a label of up
        to 16 lower-case letters, digits and inner hyphens, other than ${lib.concatStringsSep ", " reservedLabels}.
      '';
    }
    {
      assertion = !utils.fsNeededForBoot config.fileSystems.${disk.mountPoint};
      message = ''
        fluence.dataDisks.${disk.name}: NixOS needs ${disk.mountPoint} to boot, and a new server boots before its data
        disks are formatted. Mount the disk further down, such as at /var/lib/postgresql.
      '';
    }
  ];

  dependentsOf =
    disk:
    lib.genAttrs (map (lib.removeSuffix ".service") disk.services) (_: {
      requires = [ disk.mountUnit ];
      after = [ disk.mountUnit ];
    });

  diskOptions = {
    mountPoint = lib.mkOption {
      type = lib.types.strMatching "(/[^/]+)+" // {
        description = "absolute path without a trailing slash";
      };
      example = "/var/lib/postgresql";
      description = "Where the disk is mounted. Further mount options go in `fileSystems.<mountPoint>.options`.";
    };
    services = lib.mkOption {
      type = lib.types.listOf lib.types.nonEmptyStr;
      default = [ ];
      example = [ "minio" ];
      description = ''
        Services that must not run without the disk. systemd knows this already of a service whose `StateDirectory`,
        `WorkingDirectory` or `RequiresMountsFor` is on it.
      '';
    };
  };
in
{
  options.fluence.dataDisks = lib.mkOption {
    type = lib.types.attrsOf (lib.types.submodule { options = diskOptions; });
    default = { };
    example = {
      pg.mountPoint = "/var/lib/postgresql";
    };
    description = ''
      Data disks to mount, by their names in Terraform. Each is found by its label, and its file system grows with it.
      A missing disk stops the services that need it, and neither sshd nor the boot.
    '';
  };

  config = {
    assertions = lib.concatMap assertionsOf disks ++ [
      {
        assertion = lib.allUnique mountPoints;
        message = "fluence.dataDisks: two disks have the same mountPoint. Give each its own.";
      }
    ];

    fileSystems = lib.listToAttrs (
      map (disk: lib.nameValuePair disk.mountPoint { inherit (disk) device fsType options; }) disks
    );

    systemd = {
      units = forEachDisk (disk: {
        ${disk.growUnit} = {
          text = disk.growUnitText;
          wantedBy = [ disk.mountUnit ];
        };
      });

      services = lib.mkMerge [
        (forEachDisk dependentsOf)
        # A switch runs tmpfiles before it starts new mounts, which would then hide the folders that it made.
        (forEachDisk (disk: {
          systemd-tmpfiles-resetup = {
            wants = [ disk.mountUnit ];
            after = [ disk.mountUnit ];
          };
        }))
      ];
    };

    services.udev.extraRules = forEachDisk (disk: disk.udevRule);

    system.preSwitchChecks = lib.mkIf (disks != [ ]) {
      fluenceDataDisks = ''
        PATH=${
          lib.makeBinPath [
            pkgs.findutils
            pkgs.util-linuxMinimal
          ]
        } ${pkgs.runtimeShell} ${./data-disks-check.sh} ${lib.escapeShellArgs mountPoints}
      '';
    };
  };
}
