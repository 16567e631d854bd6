{ pkgs }:
let
  name = "cloudless-sandbox";
  program = pkgs.callPackage ./go-package.nix { } {
    pname = name;
    subPackages = [ "provider/cmd/${name}" ];
  };
  guestPath = pkgs.lib.makeBinPath (import ./guest-tools.nix { inherit pkgs; });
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
