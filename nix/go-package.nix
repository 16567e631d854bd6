# buildGoModule for this repository. The arguments override the defaults.
{ lib, buildGoModule }:
let
  source = import ./source.nix;
  moduleFiles = [ "go\\.(mod|sum)" ];
in
arguments:
buildGoModule (
  {
    version = lib.fileContents ../provider/internal/version/VERSION;

    # Files of any kind are kept, because packages embed scripts and Nix expressions.
    src = source {
      name = "cloudless-source";
      include = moduleFiles ++ [ "provider/(cmd|internal)/.*" ];
      exclude = [
        ".*(_test\\.go|\\.md|/testdata)"
        "provider/internal/(test[a-z]+|[a-z]+test)"
      ];
    };

    # `make vendor-hash` renews this.
    vendorHash = "sha256-wu9OyeLX6KKfvbAoqxV1WRitK6WQCdW0UBDvwC7Mrk8=";

    # Vendoring sees the tests too, so that one download serves the packages and the checks.
    # Its path depends only on the hash, so editing a test still rebuilds no package.
    overrideModAttrs = _: {
      name = "cloudless-go-modules";
      src = source {
        name = "cloudless-imports";
        include = moduleFiles ++ [ ".*\\.go" ];
        exclude = [ "\\..*" ];
      };
    };

    env.CGO_ENABLED = 0;
    ldflags = [
      "-s"
      "-w"
    ];

    # The flake's checks run the tests.
    doCheck = false;
  }
  // arguments
  // {
    meta = {
      license = lib.licenses.mpl20;
      platforms = lib.platforms.linux ++ lib.platforms.darwin;
    }
    // arguments.meta or { };
  }
)
