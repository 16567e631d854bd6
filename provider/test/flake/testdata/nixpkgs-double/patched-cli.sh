# shellcheck shell=bash
for argument; do
  [[ $argument != -* ]] || continue
  if [[ $argument == init && -v NIX_TERRAFORM_PLUGIN_DIR ]]; then
    set -- "$@" -plugin-dir="$NIX_TERRAFORM_PLUGIN_DIR"
  fi
  break
done
exec "${real_cli:?}" "$@"
