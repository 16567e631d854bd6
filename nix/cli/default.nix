# lib.mkTerraform: Terraform or OpenTofu with this provider, behind launchers that keep the lock file stable,
# and beside it a cloudless command that reads the state through it.
{
  # The nixpkgs that everything is built with.
  pkgs,
  # "terraform", "opentofu", or a package that has `withPlugins`.
  cli ? "terraform",
  # Further providers: a list, or a function of nixpkgs' providers as for `withPlugins`.
  plugins ? [ ],
}:
let
  inherit (pkgs) lib;
  writeScript = import ../script.nix { inherit pkgs; };

  byName = {
    inherit (pkgs) terraform opentofu;
    tofu = pkgs.opentofu;
  };
  package =
    if builtins.isString cli && byName ? ${cli} then
      byName.${cli}
    else if builtins.isAttrs cli && cli ? withPlugins then
      cli
    else
      throw ''mkTerraform: `cli` must be "terraform", "opentofu" or a package such as pkgs.opentofu'';

  # Asking for Terraform accepts its licence. Waiving the check on this one package, rather than
  # importing nixpkgs again, keeps the caller's overrides and allows nothing else that is unfree.
  accepted =
    if package.meta.unfree or false then
      package.overrideAttrs (previous: {
        meta = previous.meta // {
          license = previous.meta.license // {
            free = true;
          };
        };
      })
    else
      package;

  stock = accepted.withPlugins (
    providers: [ (pkgs.callPackage ../provider.nix { }) ] ++ lib.toFunction plugins providers
  );

  name = package.meta.mainProgram;

  mirror = pkgs.runCommand "${name}-launchers" {
    STOCK_PLUGINS = "${stock}/libexec/terraform-providers";
    OWN_PLATFORM = "${pkgs.go.GOOS}_${pkgs.go.GOARCH}";
    LAUNCHER = ./launcher.sh;
  } "bash ${./make-mirror.sh}";

  script =
    name: arguments:
    lib.getExe (
      writeScript (
        {
          inherit name;
          text = builtins.readFile (./. + "/${name}.sh");
        }
        // arguments
      )
    );

  # It needs no variable from the wrapper, since a plain CLI in a dev shell starts it too.
  runPlugin = script "run-plugin" {
    runtimeEnv = {
      CLOUDLESS_STOCK_CLI = lib.getExe stock;
      CLOUDLESS_MIRROR = "${mirror}";
    };
  };

  copyModules = script "copy-modules" {
    runtimeEnv.CLOUDLESS_MODULES = "${pkgs.callPackage ../terraform-modules.nix { }}";
    runtimeInputs = [
      pkgs.coreutils
      pkgs.gnugrep
    ];
  };

  wrapper = writeScript {
    inherit name;
    text = builtins.readFile ./wrapper.sh;
    runtimeEnv = {
      CLOUDLESS_STOCK_CLI = lib.getExe stock;
      CLOUDLESS_MIRROR = "${mirror}";
      CLOUDLESS_CARRIED_PATH = import ../carried-path.nix { inherit pkgs; };
      CLOUDLESS_RUN_PLUGIN = runPlugin;
      CLOUDLESS_COMMAND = lib.getExe command.unwrapped;
      CLOUDLESS_COPY_MODULES = copyModules;
    };
  };

  command = pkgs.callPackage ../command.nix { defaultCli = lib.getExe wrapper; };

  prepareFolder = script "prepare-folder" {
    runtimeEnv = {
      CLOUDLESS_WRAPPER = lib.getExe wrapper;
      CLOUDLESS_COPY_MODULES = copyModules;
    };
    runtimeInputs = [ pkgs.coreutils ];
  };

  both = pkgs.symlinkJoin {
    inherit name;
    paths = [
      wrapper
      command
    ];
    passthru = {
      inherit (package) version;
      inherit mirror;
      cloudless = command;
      unwrapped = accepted;
      # For mkShell. With the variable, the launchers work under any CLI, such as the one that an editor runs.
      shellHook = ''
        export CLOUDLESS_RUN_PLUGIN=${runPlugin}
        ${prepareFolder}
      '';
      withPlugins =
        more:
        import ./. {
          inherit pkgs cli;
          plugins = providers: lib.toFunction plugins providers ++ lib.toFunction more providers;
        };
    };
    meta = {
      description = "${name} with the Cloudless provider, and the cloudless command";
      mainProgram = name;
      # Both CLIs have bin/cloudless, and a profile refuses a tie. The lower number wins, and the default is 5.
      priority = if name == "terraform" then 3 else 4;
    };
  };
in
# Set afterwards, so that the licence is reported without being checked again.
both
// {
  meta = both.meta // {
    inherit (package.meta) license;
  };
}
