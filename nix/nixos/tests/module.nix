# Evaluates the Fluence module under the configurations that users put beside it. Builds no system.
{ pkgs }:
let
  inherit (pkgs) lib;

  systemWith =
    module:
    pkgs.nixos [
      ../fluence.nix
      module
      {
        system.stateVersion = lib.trivial.release;
        documentation.enable = false;
      }
    ];
  configWith = module: (systemWith module).config;

  fails = value: !(builtins.tryEval value).success;
  complaints =
    config: config.warnings ++ map (a: a.message) (lib.filter (a: !a.assertion) config.assertions);

  plain = systemWith (
    { terraform, ... }:
    {
      networking.domain = terraform.domain or "default.example";
    }
  );

  # What disko defines for a disk with a BIOS boot partition, no ESP and a btrfs root.
  disko = configWith {
    system.build.diskoScript = pkgs.emptyFile;
    boot.loader.grub.devices = [ "/dev/sda" ];
    fileSystems = lib.mkMerge [
      {
        "/" = {
          device = "/dev/disk/by-partlabel/disk-main-root";
          fsType = "btrfs";
        };
      }
    ];
  };

  ownRoot = configWith {
    fileSystems."/" = lib.mkForce {
      device = "/dev/vda1";
      fsType = "ext4";
    };
  };

  tuned = configWith {
    fileSystems."/".options = [ "noatime" ];
    services.openssh.authorizedKeysInHomedir = false;
  };

  sudoRs = configWith { security.sudo-rs.enable = true; };
  noCloudInit = configWith { services.cloud-init.enable = false; };

  cloudInitCommand =
    config: lib.findFirst (package: package.name == "cloud-init") null config.environment.systemPackages;
  includesSudoRules = lib.hasInfix "@includedir /etc/sudoers.d";

  failures = lib.runTests {
    testDefaultsRaiseNoComplaint = {
      expr = complaints plain.config;
      expected = [ ];
    };
    testBootsByEveryFirmware = {
      expr = {
        inherit (plain.config.boot.loader.grub) efiSupport efiInstallAsRemovable;
        bios = plain.config.boot.loader.grub.devices != [ "nodev" ];
      };
      expected = {
        efiSupport = true;
        efiInstallAsRemovable = true;
        bios = pkgs.stdenv.hostPlatform.isx86;
      };
    };
    testKeysArriveBeforeSshdStarts = {
      expr =
        lib.elem "ssh" plain.config.services.cloud-init.settings.cloud_init_modules
        && lib.elem "sshd.service" plain.config.systemd.services.cloud-init.before;
      expected = true;
    };
    testCloudInitSeesTheFinalInterfaceNames = {
      expr =
        let
          inherit (plain.config.systemd.services.cloud-init-local.serviceConfig) ExecStartPre;
        in
        lib.any (lib.hasSuffix "/bin/udevadm settle") ExecStartPre;
      expected = true;
    };
    testCloudInitRunsByHandAsItsUnitsRunIt = {
      expr =
        let
          inherit (plain.config.systemd.services.cloud-init.environment) CLOUD_CFG;
          setting = builtins.unsafeDiscardStringContext "CLOUD_CFG=${CLOUD_CFG} ";
        in
        lib.hasInfix setting (cloudInitCommand plain.config).text;
      expected = true;
    };
    testCloudInitsUsersKeepSudo = {
      expr = {
        sudo = includesSudoRules plain.config.security.sudo.configFile;
        sudo-rs = includesSudoRules sudoRs.environment.etc.sudoers.source.buildCommand;
      };
      expected = {
        sudo = true;
        sudo-rs = true;
      };
    };
    testWithoutCloudInitNothingOfItIsLeft = {
      expr = {
        command = cloudInitCommand noCloudInit != null;
        sudoRules = includesSudoRules noCloudInit.security.sudo.configFile;
      };
      expected = {
        command = false;
        sudoRules = false;
      };
    };
    testTheNetworkIsChosenBeforeNetworkdStarts = {
      expr = with plain.config.systemd.services.cloud-init-local; {
        chooses = lib.hasInfix "90-cloudless-" postStart;
        first = lib.elem "systemd-networkd.service" before;
      };
      expected = {
        chooses = true;
        first = true;
      };
    };
    testValuesAreOptional = {
      expr = plain.config.networking.domain;
      expected = "default.example";
    };
    testValuesOverrideTheDefault = {
      expr =
        (plain.extendModules { modules = [ { _module.args.terraform.domain = "example.org"; } ]; })
        .config.networking.domain;
      expected = "example.org";
    };
    testTheProviderKnowsTheDiskScript = {
      expr = plain.config.system.build.diskoScript.name;
      expected = "cloudless-disk";
    };
    testTheImageIsAVariant = {
      expr = plain.config.system.build.images.fluence.passthru.filePath;
      expected = "nixos-fluence.qcow2";
    };
    testDiskoReplacesTheWholeDisk = {
      expr = {
        script = disko.system.build.diskoScript.name;
        hasBoot = disko.fileSystems ? "/boot";
        inherit (disko.boot) growPartition;
        inherit (disko.boot.loader.grub) devices efiSupport;
        complaints = complaints disko;
      };
      expected = {
        script = pkgs.emptyFile.name;
        hasBoot = false;
        growPartition = false;
        devices = [ "/dev/sda" ];
        efiSupport = false;
        complaints = [ ];
      };
    };
    testNoDiskIsMadeThatTheSystemCouldNotBoot = {
      expr = fails ownRoot.system.build.diskoScript && fails ownRoot.system.build.fluenceImage;
      expected = true;
    };
    testADiskWithoutAnEspGetsTheBiosLoader = {
      expr = ownRoot.boot.loader.grub.devices != [ "nodev" ];
      expected = pkgs.stdenv.hostPlatform.isx86;
    };
    testMountOptionsKeepTheStandardDisk = {
      expr = tuned.fluence.standardDisk && lib.elem "noatime" tuned.fileSystems."/".options;
      expected = true;
    };
    testIgnoringTheOnlyKeysWarns = {
      expr = lib.any (lib.hasInfix "authorizedKeysInHomedir") tuned.warnings;
      expected = true;
    };
  };
in
assert lib.assertMsg (failures == [ ]) (lib.generators.toPretty { } failures);
builtins.seq plain.config.system.build.toplevel.drvPath pkgs.emptyFile
