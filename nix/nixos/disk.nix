# The standard disk: its file systems, the image that has it, and the script that makes it over a stock image.
{
  config,
  options,
  lib,
  pkgs,
  modulesPath,
  ...
}:
let
  rootDevice = "/dev/disk/by-label/nixos";

  # Looks at the definitions, because the value of fileSystems depends on the answer.
  namesAnotherRoot =
    fileSystems:
    let
      root = fileSystems."/" or { };
      device = root.device or root.content.device or rootDevice;
    in
    device.content or device != rootDevice;

  # Either product would leave any other system unable to find its root.
  onStandardDisk =
    what:
    lib.throwIfNot (config.fluence.standardDisk && config.fileSystems."/".device == rootDevice) ''
      ${what} makes the standard Fluence disk, but this configuration has file systems of its own.
      Remove its fileSystems."/" (often in hardware-configuration.nix), or describe the disk with disko.
    '';

  # cloudless_nixos_install knows the script by this name.
  script = pkgs.writeShellScript "cloudless-disk" ''
    PATH=${
      lib.makeBinPath [
        pkgs.coreutils
        pkgs.dosfstools
        pkgs.e2fsprogs
        pkgs.gnugrep
        pkgs.util-linuxMinimal
      ]
    }:$PATH:/run/current-system/sw/bin
    ${builtins.readFile ./make-disk.sh}
  '';

  image = import (modulesPath + "/../lib/make-disk-image.nix") {
    inherit config lib pkgs;
    name = "nixos-fluence-image";
    baseName = "nixos-fluence";
    format = "qcow2-compressed";
    partitionTableType = "hybrid";
    bootSize = "1024M";
    # Systems are pushed to the host, so a copy of nixpkgs would only slow the download.
    copyChannel = false;
  };
in
{
  options.fluence.standardDisk = lib.mkOption {
    type = lib.types.bool;
    default = !lib.any namesAnotherRoot options.fileSystems.definitions;
    defaultText = lib.literalMD "`true`, unless disko or the configuration names another device for `/`";
    description = ''
      Whether the boot disk is laid out as the Fluence image is: an EFI system partition labelled `ESP`
      at `/boot`, a BIOS boot partition, and an ext4 root labelled `nixos` that grows with the disk.
    '';
  };

  config = {
    fileSystems = {
      "/" = lib.mkIf config.fluence.standardDisk {
        device = lib.mkDefault rootDevice;
        fsType = lib.mkDefault "ext4";
        autoResize = lib.mkDefault true;
      };
      "/boot" = lib.mkIf config.fluence.standardDisk {
        device = lib.mkDefault "/dev/disk/by-label/ESP";
        fsType = lib.mkDefault "vfat";
        # FAT has no owners, and initrds may hold secrets.
        options = lib.mkDefault [ "umask=0077" ];
      };
    };

    boot.growPartition = lib.mkDefault config.fluence.standardDisk;

    system.build = {
      diskoScript = lib.mkDefault (onStandardDisk "system.build.diskoScript" script);
      fluenceImage = onStandardDisk "system.build.fluenceImage" image;
    };

    # For `nixos-rebuild build-image --image-variant fluence`.
    image.modules.fluence =
      { config, modulesPath, ... }:
      {
        imports = [ (modulesPath + "/image/file-options.nix") ];
        image = {
          baseName = "nixos-fluence";
          extension = "qcow2";
        };
        system.build.image = config.system.build.fluenceImage;
      };
  };
}
