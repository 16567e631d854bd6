# A stand-in for the work of evaluating a NixOS configuration, without nixpkgs. It is not NixOS.
# Like the module system, it merges many definitions of options through a fixed point; like a system, it
# instantiates derivations that depend on each other. The result is a hash that needs all of that.
let
  inherit (builtins)
    foldl'
    genList
    hashString
    listToAttrs
    mapAttrs
    toJSON
    zipAttrsWith
    ;

  # These sizes give about 7 CPU seconds, on a machine where a small NixOS server takes that or more.
  services = 360;
  modulesEach = 100;
  optionsEach = 100;

  fix =
    f:
    let
      result = f result;
    in
    result;

  optionName = number: "option${toString number}";

  # Each module defines every option, half of them from the merged value of an earlier one.
  module =
    service: priority: config:
    listToAttrs (
      genList (number: {
        name = optionName number;
        value = {
          inherit priority;
          content = if number * 2 < optionsEach then service + priority else config.${optionName (number / 3)} + 1;
        };
      }) optionsEach
    );

  merge = _: foldl' (sum: definition: sum + definition.priority * definition.content) 0;

  settings =
    service: fix (config: zipAttrsWith merge (genList (priority: module service priority config) modulesEach));

  addService =
    earlier: service:
    (derivation {
      name = "service-${toString service}";
      system = "none";
      builder = "/none";
      inherit earlier;
      text = toJSON (mapAttrs (_: toString) (settings service));
    }).outPath;
in
hashString "sha256" (foldl' addService "" (genList (service: service) services))
