{
  pkgs,
  machine,
  config,
}:
let
  inherit (pkgs) lib;

  # Refuses unfree packages when nixpkgs would: on asking for their path.
  mkDerivation =
    attrs:
    let
      meta = attrs.meta or { } // {
        unfree = !(attrs.meta.license.free or true);
      };
      allowed = value: if meta.unfree && !(config.allowUnfree or false) then refusal else value;
      refusal = throw "Package ${attrs.name} has an unfree license, refusing to evaluate.";
      drv = derivation (
        removeAttrs attrs [
          "meta"
          "passthru"
        ]
        // {
          inherit (machine) system revision;
          target = pkgs.stdenv.hostPlatform.system;
          PATH = machine.path;
          builder = machine.bash;
          args = [
            "-euc"
            "source $buildCommandPath"
          ];
          passAsFile = [ "buildCommand" ] ++ attrs.passAsFile or [ ];
        }
      );
    in
    {
      inherit (drv) type name outputName;
      inherit meta;
      outPath = allowed drv.outPath;
      drvPath = allowed drv.drvPath;
      overrideAttrs = change: mkDerivation (attrs // change attrs);
    }
    // attrs.passthru or { };
in
{
  runCommand =
    name: attrs: buildCommand:
    mkDerivation (attrs // { inherit name buildCommand; });

  symlinkJoin =
    attrs:
    mkDerivation (
      attrs
      // {
        buildCommand = "for path in $paths; do cp -Rs --no-preserve=mode $path/. $out; done";
      }
    );

  # Only its installShellCompletion, for files whose ending names the shell.
  installShellFiles = pkgs.runCommand "install-shell-files" { } ''
    install -D ${./install-shell-files.sh} $out/nix-support/setup-hook
  '';

  # `nix develop` needs the real stdenv, so this is a script that does the same: it sets PATH, runs the hook and
  # then runs its arguments.
  mkShellNoCC =
    {
      packages,
      shellHook ? "",
    }:
    pkgs.writeShellApplication {
      name = "develop";
      runtimeInputs = packages;
      text = ''
        ${shellHook}
        exec "$@"
      '';
    };

  writeShellApplication =
    {
      name,
      text,
      runtimeInputs ? [ ],
      runtimeEnv ? { },
      meta ? { },
      passthru ? { },
      ...
    }:
    let
      path = lib.optionals (runtimeInputs != [ ]) [ (lib.makeBinPath runtimeInputs) ] ++ [ "$PATH" ];
      export = variable: "export ${variable}=${lib.escapeShellArg runtimeEnv.${variable}}";
    in
    mkDerivation {
      inherit name passthru;
      meta = meta // {
        mainProgram = name;
      };
      passAsFile = [ "text" ];
      text = ''
        #!${machine.bash}
        set -euo pipefail
        ${builtins.concatStringsSep "\n" (map export (builtins.attrNames runtimeEnv))}
        export PATH="${builtins.concatStringsSep ":" path}"
        ${text}
      '';
      buildCommand = "install -D $textPath $out/bin/$name";
    };
}
