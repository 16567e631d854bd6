# The systems of the VM rig, and the disk script.
{
  # The folder that ../build.sh leaves.
  rig,
  # The public key that logs in as root.
  authorizedKey,
  # The arguments of system.nix for the attribute `custom`, as JSON.
  settings ? "{}",
}:
let
  system = arguments: import ./system.nix ({ inherit rig authorizedKey; } // arguments);
in
{
  first = system { version = "1"; };
  second = system { version = "2"; };
  lockout = system {
    version = "3";
    sshd = "PubkeyAuthentication no";
  };
  panic = system {
    version = "4";
    fault = "panic";
  };
  custom = system (builtins.fromJSON settings);

  # The script of nix/nixos/disk.nix, which here runs with the installer's programs.
  diskScript = import ./run.nix rig "cloudless-disk" { script = ../../../nix/nixos/make-disk.sh; } ''
    install "$script" "$out"
  '';
}
