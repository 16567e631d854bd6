{
  description = "A test double for nixpkgs, made of the machine's own programs. It is not nixpkgs.";

  outputs = _: rec {
    lib = import ./lib.nix;
    legacyPackages = lib.genAttrs [ "x86_64-linux" "aarch64-linux" "aarch64-darwin" ] (
      system: import ./. { inherit system; }
    );
  };
}
