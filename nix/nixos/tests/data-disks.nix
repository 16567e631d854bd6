# Evaluates fluence.dataDisks. Builds no system; provider/test/vm boots the same units.
{ pkgs }:
let
  inherit (pkgs) lib;

  configWith =
    module:
    (pkgs.nixos [
      ../fluence.nix
      module
      {
        system.stateVersion = lib.trivial.release;
        documentation.enable = false;
      }
    ]).config;

  complaints =
    config: config.warnings ++ map (a: a.message) (lib.filter (a: !a.assertion) config.assertions);
  linesWith = part: text: lib.filter (lib.hasInfix part) (lib.splitString "\n" text);

  server = configWith {
    fluence.dataDisks = {
      pg.mountPoint = "/var/lib/postgresql";
      sixteen-letters1 = {
        mountPoint = "/srv/my-files";
        services = [ "files.service" ];
      };
    };
    fileSystems."/srv/my-files".options = [ "noatime" ];
    systemd.services.files.script = "true";
  };
  filesMount = "srv-my\\x2dfiles.mount";

  mistaken = configWith {
    fluence.dataDisks = {
      seventeen-letters.mountPoint = "/a";
      cidata.mountPoint = "/b";
      early.mountPoint = "/var/lib";
      one.mountPoint = "/twice";
      two.mountPoint = "/twice";
    };
  };

  failures = lib.runTests {
    testDisksRaiseNoComplaint = {
      expr = complaints server;
      expected = [ ];
    };
    testADiskIsMountedByLabelAndNeverFormatted = {
      expr = linesWith "postgresql" server.environment.etc.fstab.text;
      expected = [
        "/dev/disk/by-label/pg /var/lib/postgresql ext4 nofail,x-systemd.before=local-fs.target,x-systemd.device-timeout=30s 0 2"
      ];
    };
    testFurtherMountOptionsAreAdded = {
      expr = lib.subtractLists server.fileSystems."/srv/my-files".options [
        "noatime"
        "nofail"
      ];
      expected = [ ];
    };
    testTheBootDiskStaysStandard = {
      expr = server.fluence.standardDisk;
      expected = true;
    };
    testOnlyTheNamedServicesNeedTheDisk = {
      expr = lib.attrNames (
        lib.filterAttrs (_: service: lib.elem filesMount service.requires) server.systemd.services
      );
      expected = [ "files" ];
    };
    testASwitchMountsBeforeItMakesFolders = {
      expr = with server.systemd.services.systemd-tmpfiles-resetup; {
        wants = lib.elem filesMount wants;
        after = lib.elem filesMount after;
        isNixosOwn = serviceConfig ? ExecStart;
      };
      expected = {
        wants = true;
        after = true;
        isNixosOwn = true;
      };
    };
    testAFileSystemGrowsAtItsMountAndWithItsDisk = {
      expr = {
        inherit (server.systemd.units."fluence-grow-pg.service") wantedBy;
        rules = lib.length (linesWith "fluence-grow-pg.service" server.services.udev.extraRules);
      };
      expected = {
        wantedBy = [ "var-lib-postgresql.mount" ];
        rules = 1;
      };
    };
    testASwitchChecksEveryMountPoint = {
      expr = lib.hasSuffix "check.sh /var/lib/postgresql /srv/my-files\n" server.system.preSwitchChecks.fluenceDataDisks;
      expected = true;
    };
    testMistakesAreNamed = {
      expr = map (message: lib.head (lib.splitString ":" message)) (complaints mistaken);
      expected = [
        "fluence.dataDisks.cidata"
        "fluence.dataDisks.early"
        "fluence.dataDisks.seventeen-letters"
        "fluence.dataDisks"
      ];
    };
  };
in
assert lib.assertMsg (failures == [ ]) (lib.generators.toPretty { } failures);
builtins.seq server.system.build.toplevel.drvPath pkgs.emptyFile
