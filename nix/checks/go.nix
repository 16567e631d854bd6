{
  pkgs,
  packages,
  self,
}:
let
  check =
    name: tools: script:
    pkgs.callPackage ../go-package.nix { } {
      pname = "cloudless-${name}";
      src = self;
      nativeBuildInputs = tools;
      __darwinAllowLocalNetworking = true;
      buildPhase = ''
        export HOME=$TMPDIR
        ${script}
      '';
      installPhase = "touch $out";
    };

  # These need only loopback, once the tests named for guests are skipped. The other packages start
  # sshd or Nix builds, which a build sandbox need not allow; `make test` runs them.
  packagesIn = names: toString (map (name: "./provider/${name}") names);
  plain = packagesIn [
    "internal/testutil/acctest"
    "internal/delta"
    "internal/flakecli"
    "internal/fluence"
    "internal/nixos"
    "internal/sandbox"
    "internal/testutil/sandboxtest"
    "internal/subprocess"
  ];
  throughCLI = packagesIn [
    "internal/cloud"
    "internal/provider"
    "test/faults"
  ];
in
{
  go-lint = check "go-lint" [ pkgs.golangci-lint ] "golangci-lint run";

  go-tests =
    check "go-tests" [ packages.terraform.unwrapped packages.opentofu.unwrapped pkgs.zstd ]
      ''
        export RAPID_SEED=1
        go test -timeout=20m -skip=Guest ${plain} ${throughCLI}
        CLOUDLESS_TEST_CLI=tofu go test -timeout=20m -skip=Guest -count=1 ${throughCLI}
      '';
}
