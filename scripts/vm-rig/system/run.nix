# Usage: import ./run.nix RIG NAME VARIABLES SCRIPT
# Makes a store path with a shell script. The rig's static busybox, at $busybox, is the only build tool.
rig: name: variables: script:
let
  folder = builtins.path {
    path = rig + "/busybox";
    name = "busybox-static";
  };
  busybox = "${folder}/busybox";
in
derivation (
  variables
  // {
    inherit name busybox;
    system = "x86_64-linux";
    builder = busybox;
    args = [
      "sh"
      "-euc"
      script
    ];
    preferLocalBuild = true;
    allowSubstitutes = false;
  }
)
