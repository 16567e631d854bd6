# GRUB for both firmwares, and a serial console from the boot menu to the login prompt.
{
  config,
  lib,
  pkgs,
  ...
}:
let
  inherit (config.boot.loader) efi grub;
  inherit (pkgs.stdenv.hostPlatform) isx86;

  # A catalog image decides the VM's firmware, so the standard disk boots by either.
  # Any other disk that lacks an EFI system partition has only the BIOS to boot by.
  forBios = isx86 && (config.fluence.standardDisk || !grub.efiSupport);

  # Disks are named in the order in which they are found, so /dev/vda may be a data disk.
  # GRUB gets a link instead, which is pointed at the disk of /boot each time GRUB is installed.
  bootDisk = "/dev/fluence-boot-disk";
  linkBootDisk = pkgs.writeShellScript "link-boot-disk" (builtins.readFile ./link-boot-disk.sh);
in
{
  options.fluence.serialConsole = lib.mkOption {
    type = lib.types.strMatching "tty[A-Za-z]+[0-9]+";
    default = if isx86 then "ttyS0" else "ttyAMA0";
    defaultText = lib.literalMD "`ttyS0` on x86, else `ttyAMA0`";
    description = "The serial port that Fluence's web console shows.";
  };

  # Emergency mode stops sshd, at boot and during a deploy alike, and one missing data disk is enough to start it.
  config.systemd.enableEmergencyMode = lib.mkDefault false;

  config.boot = {
    # The last console is the one that gets the boot messages and a login prompt.
    kernelParams = [
      "console=tty0"
      "console=${config.fluence.serialConsole},115200"
    ];

    loader.grub = {
      devices = lib.mkDefault [ (if forBios then bootDisk else "nodev") ];
      extraPrepareConfig = lib.mkIf (lib.elem bootDisk grub.devices) ''
        ${linkBootDisk} @bootPath@ ${bootDisk}
      '';
      efiSupport = lib.mkDefault (config.fileSystems.${efi.efiSysMountPoint}.fsType or null == "vfat");
      # KubeVirt forgets EFI variables by default, and the firmware then looks only at the removable path.
      efiInstallAsRemovable = lib.mkDefault (grub.efiSupport && !efi.canTouchEfiVariables);

      # Each entry may bring a kernel and an initrd of its own, and a full /boot fails every later deploy.
      configurationLimit = lib.mkDefault 8;

      # A font or a picture turns the menu into graphics, which a serial line cannot show.
      # NixOS sets its picture with mkDefault, so ours has to be a little stronger.
      font = lib.mkDefault null;
      splashImage = lib.mkOverride 900 null;
      # EFI firmware already copies its console to the serial port, where a second copy would garble it.
      extraConfig = ''
        if [ "$grub_platform" = pc ]; then
          serial --unit=0 --speed=115200
          terminal_input --append serial
          terminal_output --append serial
        fi
      '';
    };
  };
}
