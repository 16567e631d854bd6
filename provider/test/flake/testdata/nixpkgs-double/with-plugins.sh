# shellcheck shell=bash
# Does what nixpkgs' withPlugins does, faults included: each plugin becomes a script that names
# store paths and passes one empty argument instead of its own.
: "${out:?}" "${plugins:?}" "${registry:?}" "${program:?}"

for plugin in $plugins; do
  while read -r file; do
    script=$out/${file#"$plugin"/}
    printf '#!%s\nexec "%s" ""\n' "$BASH" "$file" | install -D /dev/stdin "${script/registry.terraform.io/$registry}"
  done < <(find "$plugin/libexec/terraform-providers" -type f)
done

install -D /dev/stdin "$out/bin/${program##*/}" <<EOF
#!$BASH
export NIX_TERRAFORM_PLUGIN_DIR=$out/libexec/terraform-providers
exec $program "\$@"
EOF
