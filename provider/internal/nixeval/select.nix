# Describes one of a flake's nixosConfigurations; `description` in evaluate.go reads the result.
{
  name,
  values,
  installer,
}:
configurations:
let
  plain = configurations.${name};

  # A special argument also works in `imports`, and wins over a default in `_module.args`.
  extended =
    if values == null then plain else plain.extendModules { specialArgs.terraform = values; };

  inherit (extended.config.system) build;

  describe = package: {
    derivation = package.drvPath;
    path = package.outPath;
    platform = package.system or "";
  };
in
if configurations ? ${name} then
  {
    system = describe build.toplevel;
    warnings = extended.config.warnings or [ ];
    diskScript = if installer && build ? diskoScript then describe build.diskoScript else null;
  }
else
  { names = builtins.attrNames configurations; }
