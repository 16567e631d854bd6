#!/usr/bin/env bash
# The `terraform` or `tofu` that users run. Only init, relock and `providers lock` get any
# treatment; the CLI replaces this process otherwise, so signals and stdin reach it directly.

# Appended, so that the user's own nix and ssh win.
PATH=${PATH:+$PATH:}$CLOUDLESS_CARRIED_PATH

# The prefix keeps these from overwriting a variable that the user exported.
cloudless_folder=.
cloudless_options=()
while [[ ${1-} == -* ]]; do
  [[ $1 != -chdir=* ]] || cloudless_folder=${1#-chdir=}
  cloudless_options+=("$1")
  shift
done

case ${1-} in
relock) exec "$CLOUDLESS_RELOCK" "$cloudless_folder" "${@:2}" ;;
init | get) "$CLOUDLESS_COPY_MODULES" "$cloudless_folder" ;;
*) [[ ! -d $cloudless_folder/.cloudless/modules ]] || "$CLOUDLESS_COPY_MODULES" "$cloudless_folder" ;;
esac

if [[ ${1-} == init ]]; then
  # The first -plugin-dir wins over the one that withPlugins adds.
  exec "$CLOUDLESS_INIT" "$cloudless_folder" \
    "${cloudless_options[@]}" init -plugin-dir="$CLOUDLESS_MIRROR/providers" "${@:2}"
fi

# `providers lock` asks the registry unless it is given a mirror.
if [[ ${1-} == providers && ${2-} == lock && "$* ${TF_CLI_ARGS_providers_lock-}" != *-@(fs|net)-mirror* ]]; then
  set -- providers lock -fs-mirror="$CLOUDLESS_MIRROR/providers" "${@:3}"
fi

exec "$CLOUDLESS_CLI" "${cloudless_options[@]}" "$@"
