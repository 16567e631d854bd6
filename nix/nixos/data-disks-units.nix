# What mounts and grows one data disk. It uses nothing of nixpkgs, so that the systems of scripts/vm-rig boot with
# the very same text as NixOS does.
{
  # The disk's name, which is the label of its file system.
  name,
  # systemd's name for the mount, such as var-lib-postgresql.mount.
  mountUnit,
  # The paths of these programs.
  resize2fs,
  systemctl,
}:
rec {
  device = "/dev/disk/by-label/${name}";
  fsType = "ext4";

  options = [
    # A missing disk must not end the boot in emergency mode, where there is no sshd.
    "nofail"
    # nofail alone would also let services and tmpfiles start ahead of a disk that is there, and write below its mount.
    "x-systemd.before=local-fs.target"
    # A missing disk delays the boot by this much.
    "x-systemd.device-timeout=30s"
  ];

  # Unlike autoResize, which acts only at a mount, this can be started again when the disk grows in a running VM.
  growUnit = "fluence-grow-${name}.service";
  growUnitText = ''
    [Unit]
    Description=Grow the file system of the data disk ${name}
    Requisite=${mountUnit}
    After=${mountUnit}

    [Service]
    Type=oneshot
    ExecStart=${resize2fs} ${device}
  '';

  # The kernel sets RESIZE when a disk's capacity has changed.
  udevRule = ''
    ACTION=="change", SUBSYSTEM=="block", ENV{RESIZE}=="1", ENV{ID_FS_LABEL}=="${name}", RUN+="${systemctl} start --no-block ${growUnit}"
  '';
}
