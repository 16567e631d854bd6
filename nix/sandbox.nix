{
  pkgs,
  # Without it the package is a much smaller download, and --vm takes QEMU from PATH.
  withQemu ? pkgs.stdenv.hostPlatform.isLinux,
}:
let
  name = "cloudless-sandbox";
  program = pkgs.callPackage ./go-package.nix { } {
    pname = name;
    subPackages = [ "provider/cmd/${name}" ];
  };
  # Both builds are in the binary cache, and bring qemu-img and the BIOS and EFI firmware.
  # The first has no graphical front ends, but runs only guests of its own architecture.
  qemu = if pkgs.stdenv.hostPlatform.isx86_64 then pkgs.qemu_test else pkgs.qemu;
  guestPath = pkgs.lib.makeBinPath (
    import ./guest-tools.nix { inherit pkgs; } ++ pkgs.lib.optionals withQemu [ qemu ]
  );
in
import ./script.nix { inherit pkgs; } {
  inherit name;
  # Appended, because `cloudless-sandbox run` hands PATH on to the user's command.
  text = ''
    PATH=$PATH${if guestPath == "" then "" else ":${guestPath}"} exec ${program}/bin/${name} "$@"
  '';
  passthru = { inherit (program) version; };
  meta = {
    inherit (program.meta) license;
    description = "A local stand-in for the Fluence cloud";
  };
}
