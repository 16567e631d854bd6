#!/usr/bin/env bash
# Runs every linter, and fails if any does.
set -euo pipefail
cd "$(dirname "$0")/.."

# Cached findings hold absolute paths, and their nolint comments are read from there. A cache
# that is shared with another checkout, or was moved with this one, reports them once that path is gone.
export GOLANGCI_LINT_CACHE=$PWD/.tools/lint-cache$PWD

status=0
check() {
  echo "lint: $1"
  "$@" || status=1
}

scripts=(.ci/run scripts/vm-rig/installer/{init,usr/bin/nixos-install})
while IFS= read -r -d '' script; do
  scripts+=("$script")
done < <(find . -name .tools -prune -o -name .terraform -prune -o -name '*.sh' -print0)

check go vet -tags=vm ./...
check go mod tidy -diff
check golangci-lint run --build-tags=vm
check shellcheck --external-sources "${scripts[@]}"
check statix check --ignore .tools .
check terraform fmt -check -diff -recursive
check actionlint
exit $status
