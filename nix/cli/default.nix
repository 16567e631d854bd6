# lib.mkTerraform: Terraform or OpenTofu with this provider, behind launchers that keep the lock file stable.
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
    name: runtimeInputs:
    lib.getExe (writeScript {
      inherit name runtimeInputs;
      text = builtins.readFile (./. + "/${name}.sh");
    });

  wrapper = writeScript {
    inherit name;
    text = builtins.readFile ./wrapper.sh;
    runtimeEnv = {
      CLOUDLESS_CLI = lib.getExe stock;
      CLOUDLESS_MIRROR = "${mirror}";
      CLOUDLESS_MODULES = "${pkgs.callPackage ../terraform-modules.nix { }}";
      CLOUDLESS_CARRIED_PATH = lib.makeBinPath [
        pkgs.gitMinimal
        pkgs.nix
        pkgs.nixos-rebuild-ng
        pkgs.openssh
      ];
      CLOUDLESS_RUN_PLUGIN = script "run-plugin" [ ];
      CLOUDLESS_RELOCK = script "relock" [ pkgs.coreutils ];
      CLOUDLESS_INIT = script "init" [
        pkgs.coreutils
        pkgs.gnused
      ];
      CLOUDLESS_COPY_MODULES = script "copy-modules" [
        pkgs.coreutils
        pkgs.gnugrep
      ];
    };
    passthru = {
      inherit (package) version;
      inherit mirror;
      unwrapped = accepted;
      withPlugins =
        more:
        import ./. {
          inherit pkgs cli;
          plugins = providers: lib.toFunction plugins providers ++ lib.toFunction more providers;
        };
    };
    meta.description = "${name} with the Cloudless provider";
  };
in
# Set afterwards, so that the licence is reported without being checked again.
wrapper
// {
  meta = wrapper.meta // {
    inherit (package.meta) license;
  };
}
