# The cloudless command, with its shell completions and the programs that it starts.
{
  pkgs,
  # The path of the terraform or tofu that reads the state, unless the user sets CLOUDLESS_CLI.
  # Without one, the command looks on PATH.
  defaultCli ? null,
}:
let
  inherit (pkgs) lib stdenv;
  name = "cloudless";

  program = pkgs.callPackage ./go-package.nix { } {
    pname = name;
    subPackages = [ "provider/cmd/${name}" ];
    nativeBuildInputs = [ pkgs.installShellFiles ];
    postInstall = lib.optionalString (stdenv.buildPlatform.canExecute stdenv.hostPlatform) ''
      for shell in bash fish zsh; do
        $out/bin/${name} completion $shell >"$TMPDIR/${name}.$shell"
      done
      installShellCompletion "$TMPDIR"/${name}.{bash,fish,zsh}
    '';
    meta.mainProgram = name;
  };

  script = import ./script.nix { inherit pkgs; } {
    inherit name;
    text = ''
      export PATH=''${PATH:+$PATH:}${import ./carried-path.nix { inherit pkgs; }}
      ${lib.optionalString (defaultCli != null) "export CLOUDLESS_CLI=\${CLOUDLESS_CLI:-${defaultCli}}"}
      exec ${lib.getExe program} "$@"
    '';
  };
in
pkgs.runCommand "${name}-${program.version}"
  {
    passthru = {
      inherit (program) version;
      unwrapped = program;
    };
    meta = {
      inherit (program.meta) license mainProgram;
      description = "Status, logs, rollbacks and the bill of the hosts in a Terraform state";
      # In a profile this wins over the copies beside the CLIs, which each keep to their own CLI.
      priority = 2;
    };
  }
  ''
    mkdir -p $out/bin
    ln -s ${lib.getExe script} $out/bin/
    if [ -d ${program}/share ]; then cp -R ${program}/share $out/; fi
  ''
