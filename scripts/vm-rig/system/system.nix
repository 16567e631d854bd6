# A stand-in for a NixOS system that really boots: a store path with a toplevel's shape, whose kernel, systemd,
# OpenSSH, Nix and boot loader are Debian's. It serves a page on port 8080.
{
  rig,
  authorizedKey,
  version,
  # "grub" or "systemd-boot".
  loader ? "grub",
  # Whether /boot is an EFI system partition, as in nix/nixos/disk.nix. If not, it is a folder, and GRUB needs a BIOS.
  esp ? true,
  # Lines for sshd_config.
  sshd ? "",
  # { "NAME.service" = "TEXT"; }, each wanted by multi-user.target.
  units ? { },
  # { "PATH" = "TEXT"; }, below /etc.
  etc ? { },
  # As the option fluence.dataDisks: { NAME = { mountPoint = "PATH"; services = [ "NAME" ]; }; }.
  dataDisks ? { },
  # Shell commands that end the activation.
  onActivate ? "",
  # Further kernel parameters.
  kernelParams ? [ ],
  # Mebibytes of zeros that are added to the initrd, which makes it another file.
  initrdPadding ? 0,
  # How the boot fails: an attribute of `faults` below. Each changes the initrd or the kernel's parameters.
  fault ? "none",
  # Whether the activation decrypts the rig's secret to /run/secrets/token, and so fails without the key.
  needsKey ? false,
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

  run = import ./run.nix rig;
  programs = part "programs" "debian-programs";
  versions = builtins.fromJSON (readFile (rig + "/versions.json"));
  disks = import ./data-disks.nix dataDisks;

  faults = {
    none = { };
    # The kernel finds no init in the initrd and has no driver for the disk.
    panic.kernelParams = [ "rdinit=/missing" ];
    no-root.kernelParams = [ "root=LABEL=missing" ];
    no-network.kernelParams = [ "module_blacklist=virtio_net" ];
    hang.initrdCommands = "echo 'The initrd hangs.'; while :; do sleep 3600; done";
  };

  allKernelParams = [
    "root=LABEL=nixos"
  ]
  ++ builtins.filter builtins.isString (builtins.split " " (readFile (rig + "/kernel-params")))
  ++ faults.${fault}.kernelParams or [ ]
  ++ kernelParams;

  kernel = "${part "kernel" "linux-${versions.linux}"}/bzImage";

  # The kernel unpacks one archive after another, and skips the zeros after the last.
  initrdFolder =
    run "initrd-linux-${versions.linux}"
      {
        inherit initrdPadding;
        base = part "initrd" "initrd";
        commands = faults.${fault}.initrdCommands or "";
      }
      ''
        mkdir "$out"
        echo "$commands" >commands
        touch -d @1 commands
        echo commands | cpio -o -H newc -R 0:0 --ignore-devno --renumber-inodes >"$out/initrd"
        cat "$base" >>"$out/initrd"
        head -c $((initrdPadding * 1024 * 1024)) /dev/zero >>"$out/initrd"
      '';
  initrd = "${initrdFolder}/initrd";

  grubEfi = if esp then "both" else "no";
  grubState = run "grub-state" {
    text = ''
      grub
      ${versions.grub}
      ${grubEfi}
      /dev/fluence-boot-disk
      /boot
      ${builtins.toJSON {
        extraGrubInstallArgs = [ ];
        grub = programs;
        grubEfi = if esp then programs else "";
      }}
    '';
  } ''printf %s "$text" >"$out"'';

  # The provider tells the boot loader by this store path's name.
  installBootloader =
    run "install-${loader}.sh"
      {
        inherit grubEfi grubState;
        script = ./. + "/install-${loader}.sh";
        linkBootDisk = ../../../nix/nixos/link-boot-disk.sh;
      }
      ''
        sed -e "1s|.*|#!$busybox sh|" -e "s|@efi@|$grubEfi|" -e "s|@state@|$grubState|" \
          -e "s|@linkBootDisk@|/bin/sh $linkBootDisk|" "$script" >"$out"
        chmod +x "$out"
      '';

  # As with sops-nix, the encrypted file is in the store, the key on the disk, and the secret only in memory.
  decrypt = ''
    mkdir -p /run/secrets
    grep -q ' /run/secrets ' /proc/mounts || mount -t ramfs -o mode=700 ramfs /run/secrets
    /usr/bin/age --decrypt --identity /var/lib/cloudless/secrets/age.key --output /run/secrets/token \
      ${part "secret/token.age" "token.age"}
  '';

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
    // disks.files
    // {
      "fstab" = ''
        /dev/disk/by-label/nixos / ext4 defaults 0 0
        ${if esp then "/dev/disk/by-label/ESP /boot vfat umask=0077 0 0" else ""}
        ${disks.fstab}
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
run "nixos-system-vm-${version}" {
  inherit
    version
    programs
    kernel
    initrd
    installBootloader
    ;
  onActivate = (if needsKey then decrypt else "") + onActivate;
  debianEtc = part "etc" "debian-etc";
  modules = part "kernel-modules" "kernel-modules";
  kernelParams = allKernelParams;
  files = map (path: "${path}=${toFile "etc-file" files.${path}}") (attrNames files);
  wanted = attrNames allUnits;

  systemd = run "systemd-${versions.systemd}" { inherit programs; } ''
    mkdir "$out"
    ln -s "$programs/bin" "$programs/lib" "$out"
  '';
  preSwitchCheck = run "pre-switch-checks" { commands = disks.preSwitchCheck; } ''
    printf '%s\n' "#!$busybox sh" "$commands" >"$out"
    chmod +x "$out"
  '';
  bootspec = builtins.toJSON {
    "org.nixos.bootspec.v1" = {
      inherit kernel initrd;
      kernelParams = allKernelParams;
      init = "${placeholder "out"}/init";
      toplevel = placeholder "out";
      label = "NixOS Stand-in ${version} (Linux ${versions.linux})";
      system = "x86_64-linux";
    };
    "org.nixos.specialisation.v1" = { };
  };

  initScript = ./init.sh;
  activationScript = ./activate.sh;
  switch = ../../../provider/test/systemd/testdata/switch-to-configuration.sh;
} (readFile ./toplevel.sh)
