# The programs that the provider and the cloudless command start. They go at the end of PATH, so the user's own win.
{ pkgs }:
pkgs.lib.makeBinPath [
  pkgs.gitMinimal
  pkgs.nix
  pkgs.nixos-rebuild-ng
  pkgs.openssh
]
