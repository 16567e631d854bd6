# The linters for everything but Go.
{ pkgs }:
[
  pkgs.actionlint
  pkgs.nixfmt
  pkgs.shellcheck
  pkgs.statix
]
