# The systems of the VM rig, and the disk script. To add a variant, add a line that gives system.nix other arguments.
{
  # The folder that ../build.sh leaves.
  rig,
  # The public key that logs in as root.
  authorizedKey,
}:
let
  system = settings: import ./system.nix ({ inherit rig authorizedKey; } // settings);
in
{
  first = system { version = "1"; };
  second = system { version = "2"; };
  lockout = system {
    version = "3";
    sshd = "PubkeyAuthentication no";
  };
  needsReboot = system {
    version = "4";
    kernelParams = [ "loglevel=3" ];
  };

  # The script of nix/nixos/disk.nix, which here runs with the installer's programs.
  diskScript = import ./run.nix rig "cloudless-disk" { script = ../../../nix/nixos/make-disk.sh; } ''
    install "$script" "$out"
  '';
}
