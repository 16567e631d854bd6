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

  # These need only loopback. The other packages start sshd, Nix builds or virtual machines,
  # which a build sandbox does not allow everywhere; `make test` runs them.
  sandboxed = map (package: "./provider/${package}") [
    "internal/cloud"
    "internal/fluence"
    "internal/provider"
  ];
in
{
  go-lint = check "go-lint" [ pkgs.golangci-lint ] "golangci-lint run";

  go-tests = check "go-tests" [ packages.terraform.unwrapped packages.opentofu.unwrapped ] ''
    export RAPID_SEED=1
    for cli in terraform tofu; do
      CLOUDLESS_TEST_CLI=$cli go test -timeout=20m ${toString sandboxed}
    done
  '';
}
