# A stand-in for nixpkgs' lib.nixosSystem, in flakes that have no inputs.
# `module` takes the module arguments and returns arguments for nix/stand-in.
let
  standIn =
    arguments:
    import ./stand-in (
      {
        busybox = ./busybox;
        buildSystem = import ./platform.nix;
      }
      // arguments
    );

  evaluate =
    specialArgs: module:
    let
      # As in NixOS, an argument that nobody supplies fails only where it is used.
      settings = module (builtins.mapAttrs (name: _: specialArgs.${name}) (builtins.functionArgs module));
    in
    {
      extendModules = extension: evaluate (specialArgs // extension.specialArgs) module;
      config.warnings = settings.warnings or [ ];
      config.system.build = {
        toplevel = standIn (
          removeAttrs settings [
            "diskScript"
            "warnings"
          ]
        );
      }
      // (if settings ? diskScript then { diskoScript = script settings.diskScript; } else { });
    };

  script =
    text:
    derivation {
      name = "disk-script";
      system = import ./platform.nix;
      builder = "${./busybox}/busybox";
      args = [
        "sh"
        "-c"
        ''printf '#!/bin/sh\n%s\n' "$text" >$out && $builder chmod +x $out''
      ];
      inherit text;
    };
in
evaluate { }
