# Copies part of the checkout to the store, so that a change elsewhere rebuilds nothing.
#
# Patterns are regular expressions for whole paths, relative to `root`. `include` chooses files;
# `exclude` drops files, and folders with all that they hold.
{
  name,
  root ? ../.,
  include,
  exclude ? [ ],
}:
let
  matches = patterns: path: builtins.any (pattern: builtins.match pattern path != null) patterns;

  # A folder is kept only for the files in it, since even an empty one changes the hash.
  wanted =
    path: type:
    let
      entries = builtins.readDir (root + "/${path}");
    in
    !matches exclude path
    && (
      if type == "directory" then
        builtins.any (entry: wanted "${path}/${entry}" entries.${entry}) (builtins.attrNames entries)
      else
        matches include path
    );

  relative = builtins.substring (builtins.stringLength (toString root) + 1) (-1);
in
builtins.path {
  inherit name;
  path = root;
  filter = path: wanted (relative path);
}
