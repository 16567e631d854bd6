#!/usr/bin/env bash
# Runs every test with Terraform, then those that drive a CLI again with OpenTofu. The two longest of those
# suites, deployment and modules, meet OpenTofu in test-second-nix.sh instead.
# Arguments go to `go test`.
set -euo pipefail
cd "$(dirname "$0")/.."

# Most tests wait on other processes, so more of them fit than there are cores.
# lint.sh runs vet.
flags=(-vet=off -count=1 -timeout=20m -parallel=4 "$@")
status=0

echo "Testing with $(terraform version 2>/dev/null | sed -n 1p)"
CLOUDLESS_TEST_CLI=terraform go test "${flags[@]}" ./... | grep --line-buffered -v 'no test files' || status=1

packages=$(go list -f '{{.ImportPath}} {{.TestImports}} {{.XTestImports}}' ./... | awk '/\[.*internal\/testutil\/tftest/ { print $1 }' |
  grep -vE '/test/(deployment|modules)$')
echo "Testing with $(tofu version 2>/dev/null | sed -n 1p)"
# shellcheck disable=SC2086 # one word for each package
CLOUDLESS_TEST_CLI=tofu go test "${flags[@]}" $packages || status=1
exit $status
