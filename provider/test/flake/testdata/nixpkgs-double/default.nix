# A test double for nixpkgs. The tests write machine.json beside this file:
#   system     the machine's own; the double builds the other systems' packages here too
#   path       where the machine's programs are
#   go         the Go environment, so that builds share the machine's caches
#   revision   part of every derivation; changing it stands for a nixpkgs update
#   nullVersion  the version of the stand-in for hashicorp/null
{
  system,
  overlays ? [ ],
  config ? { },
}:
let
  machine = builtins.fromJSON (builtins.readFile ./machine.json);
  lib = import ./lib.nix;
  isLinux = builtins.match ".*-linux" system != null;

  base =
    pkgs:
    import ./builders.nix { inherit pkgs machine config; }
    // import ./programs.nix { inherit pkgs; }
    // import ./go.nix { inherit pkgs machine; }
    // import ./terraform.nix { inherit pkgs machine; }
    // {
      inherit pkgs lib;
      stdenv.hostPlatform = {
        inherit system isLinux;
        isx86_64 = builtins.match "x86_64-.*" system != null;
      };
      stdenv.buildPlatform.canExecute = platform: platform.system == machine.system;
      callPackage =
        file: arguments:
        let
          function = import file;
          result = function (builtins.intersectAttrs (builtins.functionArgs function) pkgs // arguments);
          override = changes: pkgs.callPackage file (arguments // changes);
        in
        if builtins.isAttrs result then result // { inherit override; } else result;
    };

  final = builtins.foldl' (
    previous: overlay: previous // overlay final previous
  ) (base final) overlays;
in
final
