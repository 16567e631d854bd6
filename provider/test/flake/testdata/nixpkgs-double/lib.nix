# The few functions of nixpkgs' lib that the flake uses.
rec {
  genAttrs =
    names: value:
    builtins.listToAttrs (
      map (name: {
        inherit name;
        value = value name;
      }) names
    );
  optionals = condition: list: if condition then list else [ ];
  optionalString = condition: text: if condition then text else "";
  optionalAttrs = condition: set: if condition then set else { };
  toFunction = value: if builtins.isFunction value then value else _: value;
  fileContents = file: builtins.head (builtins.match "(.*[^\n])\n?" (builtins.readFile file));
  makeBinPath = packages: builtins.concatStringsSep ":" (map (package: "${package}/bin") packages);
  getExe = package: "${package}/bin/${package.meta.mainProgram}";
  escapeShellArg = text: "'${builtins.replaceStrings [ "'" ] [ "'\\''" ] text}'";

  licenses = {
    mpl20.free = true;
    bsl11.free = false;
  };
  platforms = genAttrs [ "linux" "darwin" ] (kernel: [
    "x86_64-${kernel}"
    "aarch64-${kernel}"
  ]);
}
