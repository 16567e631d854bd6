# Turns a value of the option fluence.dataDisks into the files that nix/nixos/data-disks.nix makes of it.
# The mount options, the unit that grows a disk, its udev rule and the check before a switch are that module's own.
dataDisks:
let
  inherit (builtins) attrNames concatMap concatStringsSep;

  # Enough of systemd's escaping for paths of letters, digits and hyphens.
  escapePath =
    path: builtins.replaceStrings [ "-" "/" ] [ "\\x2d" "-" ] (builtins.substring 1 (-1) path);

  describe =
    name:
    let
      mountUnit = "${escapePath dataDisks.${name}.mountPoint}.mount";
    in
    {
      inherit mountUnit;
      services = [ ];
    }
    // dataDisks.${name}
    // import ../../../nix/nixos/data-disks-units.nix {
      inherit name mountUnit;
      resize2fs = "/usr/sbin/resize2fs";
      systemctl = "/usr/bin/systemctl";
    };

  disks = map describe (attrNames dataDisks);
  joinDisks = text: concatStringsSep "" (map text disks);

  unitFile = path: value: {
    name = "systemd/system/${path}";
    inherit value;
  };
  unitFilesOf =
    disk:
    [
      (unitFile disk.growUnit disk.growUnitText)
      (unitFile "${disk.mountUnit}.d/grow.conf" "[Unit]\nWants=${disk.growUnit}\n")
    ]
    ++ map (
      service:
      unitFile "${service}.service.d/${disk.mountUnit}.conf" "[Unit]\nRequires=${disk.mountUnit}\nAfter=${disk.mountUnit}\n"
    ) disk.services;
in
{
  fstab = joinDisks (
    disk: "${disk.device} ${disk.mountPoint} ${disk.fsType} ${concatStringsSep "," disk.options} 0 2\n"
  );

  # { "PATH" = "TEXT"; }, below /etc.
  files = builtins.listToAttrs (concatMap unitFilesOf disks) // {
    "udev/rules.d/99-local.rules" = joinDisks (disk: disk.udevRule);
  };

  preSwitchCheck =
    if disks == [ ] then
      ""
    else
      "/bin/sh ${../../../nix/nixos/data-disks-check.sh}${joinDisks (disk: " ${disk.mountPoint}")}";
}
