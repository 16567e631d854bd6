# writeShellApplication without its shellcheck, which users would have to download, and whose next
# release could fail their build over a matter of style. The `lint` check covers these scripts.
{ pkgs }: arguments: pkgs.writeShellApplication (arguments // { checkPhase = ""; })
