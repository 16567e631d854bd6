#!/usr/bin/env bash
# The `terraform` or `tofu` that users run. init and relock go to provider/internal/flakecli, by way of the
# cloudless command. Otherwise the CLI replaces this process, so signals and stdin reach it directly.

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
relock) exec "$CLOUDLESS_COMMAND" wrapper relock "$cloudless_folder" "${@:2}" ;;
init | get) "$CLOUDLESS_COPY_MODULES" "$cloudless_folder" ;;
*) [[ ! -d $cloudless_folder/.cloudless/modules ]] || "$CLOUDLESS_COPY_MODULES" "$cloudless_folder" ;;
esac

if [[ ${1-} == init ]]; then
  # The first -plugin-dir wins over the one that withPlugins adds.
  exec "$CLOUDLESS_COMMAND" wrapper init "$cloudless_folder" \
    "${cloudless_options[@]}" init -plugin-dir="$CLOUDLESS_MIRROR/providers" "${@:2}"
fi

# `providers lock` asks the registry unless it is given a mirror.
if [[ ${1-} == providers && ${2-} == lock && "$* ${TF_CLI_ARGS_providers_lock-}" != *-@(fs|net)-mirror* ]]; then
  set -- providers lock -fs-mirror="$CLOUDLESS_MIRROR/providers" "${@:3}"
fi

# The CLI swallows a provider's standard error, but passes on to it any further descriptor that it has inherited.
# So the provider writes its progress to the one that CLOUDLESS_PROGRESS_FD names.
open_progress_descriptor() {
  # This number is high, so that it names no other file in a program that inherits only the variable.
  local descriptor=100
  while [[ -e /dev/fd/$descriptor ]]; do descriptor=$((descriptor + 1)); done

  if [[ -p /dev/fd/2 || -S /dev/fd/2 ]]; then
    # A daemon that a provisioner starts inherits the descriptor too. If that were the caller's own pipe, the
    # caller would wait for the daemon to end. The relay lets go of it when the CLI ends.
    eval "exec $descriptor> >(exec \"\$CLOUDLESS_COMMAND\" wrapper relay $$ >&2)" || return 0
  else
    eval "exec $descriptor>&2" || return 0
  fi
  export CLOUDLESS_PROGRESS_FD=$descriptor CLOUDLESS_WRAPPER_FD=$descriptor
}

# With -json and 2>&1, progress would land among the JSON.
stderr_carries_json() {
  local command_defaults=TF_CLI_ARGS_$1
  [[ /dev/fd/1 -ef /dev/fd/2 && " $* ${TF_CLI_ARGS-} ${!command_defaults-} " == *\ -?(-)json?(=true)\ * ]]
}

# A descriptor from a wrapper further out is not the user's choice, and would bypass a redirection of this run.
if [[ ${CLOUDLESS_WRAPPER_FD-} && $CLOUDLESS_WRAPPER_FD == "${CLOUDLESS_PROGRESS_FD-}" ]]; then
  exec {CLOUDLESS_WRAPPER_FD}>&-
  unset CLOUDLESS_PROGRESS_FD CLOUDLESS_WRAPPER_FD
fi

case ${1-} in
apply | destroy | import | plan | query | refresh | test)
  if [[ -z ${CLOUDLESS_PROGRESS_FD-} ]] && ! stderr_carries_json "$@"; then open_progress_descriptor; fi
  ;;
esac

exec "$CLOUDLESS_STOCK_CLI" "${cloudless_options[@]}" "$@"
