{ pkgs, machine }:
let
  inherit (pkgs.stdenv.hostPlatform) system isLinux;
  go = {
    GOOS = if isLinux then "linux" else "darwin";
    GOARCH = if builtins.match "x86_64-.*" system != null then "amd64" else "arm64";
  };
in
{
  inherit go;

  # Unlike the real one, this compiles against the machine's module cache, where Go has the
  # dependencies built already. Only `goModules` vendors them and checks vendorHash.
  buildGoModule =
    {
      pname,
      version,
      src,
      vendorHash,
      subPackages,
      overrideModAttrs ? _: { },
      env ? { },
      ldflags ? [ ],
      nativeBuildInputs ? [ ],
      postInstall ? "",
      passthru ? { },
      meta ? { },
      ...
    }:
    let
      environment = machine.go // env // go // { inherit src; };

      goModules = pkgs.runCommand "${pname}-${version}-go-modules" (
        environment
        // {
          outputHashMode = "recursive";
          outputHash = vendorHash;
        }
      ) "cd $src && env -u HOME go mod vendor -o $out";

      compile =
        if system == machine.system then
          ''env -u HOME go build -ldflags "$ldflags" -o $out/bin/ ./$package''
        else
          "echo a binary for $target >$out/bin/\${package##*/}";
    in
    pkgs.runCommand "${pname}-${version}"
      (
        environment
        // {
          inherit
            version
            subPackages
            ldflags
            nativeBuildInputs
            meta
            ;
          passthru = passthru // {
            inherit src version;
            goModules = goModules.overrideAttrs overrideModAttrs;
          };
        }
      )
      ''
        for input in $nativeBuildInputs; do source $input/nix-support/setup-hook; done
        mkdir -p $out/bin
        cd $src
        for package in $subPackages; do ${compile}; done
        ${postInstall}
      '';
}
