# A stand-in for a NixOS system that really boots: a store path with a toplevel's shape, whose kernel, systemd,
# OpenSSH, Nix and GRUB are Debian's. It has the disk layout of nix/nixos/disk.nix, and serves a page on port 8080.
{
  rig,
  authorizedKey,
  version,
  # Lines for sshd_config.
  sshd ? "",
  # { "NAME.service" = "TEXT"; }, each wanted by multi-user.target.
  units ? { },
  # { "PATH" = "TEXT"; }, below /etc.
  etc ? { },
  # Shell commands that end the activation.
  onActivate ? "",
  # Further kernel parameters.
  kernelParams ? [ ],
}:
let
  inherit (builtins) attrNames readFile toFile;

  part =
    file: name:
    builtins.path {
      path = rig + "/${file}";
      inherit name;
    };
  busybox = "${part "busybox" "busybox-static"}/busybox";

  allUnits = units // {
    # As on NixOS, the unit changes with sshd's settings, and a switch then restarts it.
    "sshd.service" = readFile ../common/usr/lib/systemd/system/sshd.service + ''
      X-StopIfChanged=false
      X-Restart-Triggers=${builtins.hashString "sha256" sshd}
    '';
    "web.service" = ''
      [Unit]
      Description=Web server, version ${version}

      [Service]
      ExecStart=${busybox} httpd -f -p 8080 -h /etc/www
    '';
  };

  unitFiles = builtins.listToAttrs (
    map (name: {
      name = "systemd/system/${name}";
      value = allUnits.${name};
    }) (attrNames allUnits)
  );

  files =
    unitFiles
    // {
      "fstab" = ''
        /dev/disk/by-label/nixos / ext4 defaults 0 0
        /dev/disk/by-label/ESP /boot vfat umask=0077 0 0
      '';
      "os-release" = ''
        ID=nixos
        NAME="Stand-in for NixOS"
        PRETTY_NAME="Stand-in for NixOS, version ${version}"
      '';
      "ssh/authorized_keys.d/root" = authorizedKey;
      "ssh/sshd_config.d/system.conf" = sshd;
      # As in nix/nixos/fluence.nix: DHCP for an interface without a file of its own, but not the default route.
      "systemd/network/99-ethernet-default-dhcp.network" = ''
        [Match]
        Type=ether
        Kind=!*

        [Network]
        DHCP=yes

        [DHCPv4]
        RouteMetric=2048
      '';
      "systemd/system/sysinit-reactivation.target" = "[Unit]\n";
      "www/index.html" = "Hello from version ${version}\n";
    }
    // etc;
in
import ./run.nix rig "nixos-system-vm-${version}" {
  inherit version onActivate;
  programs = part "programs" "debian-programs";
  debianEtc = part "etc" "debian-etc";
  kernel = part "bzImage" "linux";
  initrd = part "initrd" "initrd";
  modules = part "kernel-modules" "kernel-modules";
  kernelParams = [
    "root=LABEL=nixos"
    (readFile (rig + "/kernel-params"))
  ]
  ++ kernelParams;
  files = map (path: "${path}=${toFile "etc-file" files.${path}}") (attrNames files);
  wanted = attrNames allUnits;

  initScript = ./init.sh;
  activationScript = ./activate.sh;
  installBootloader = ./install-bootloader.sh;
  linkBootDisk = ../../../nix/nixos/link-boot-disk.sh;
  switch = ../../../provider/test/systemd/testdata/switch-to-configuration.sh;
} (readFile ./toplevel.sh)
