#!/usr/bin/env bash
# Runs the packages whose tests take a second Nix from CLOUDLESS_TEST_NIX, with OpenTofu. It adds to test.sh, which
# has run them with Terraform and the Nix on PATH alone. Arguments go to `go test`.
set -euo pipefail
cd "$(dirname "$0")/.."

if [ ! -x "${CLOUDLESS_TEST_NIX-}/nix" ] || [[ $CLOUDLESS_TEST_NIX != /* ]]; then
  echo "Set CLOUDLESS_TEST_NIX to the absolute path of the bin folder of a second Nix." >&2
  exit 1
fi

packages=$(grep -rlE --include='*_test.go' 'testhost\.(OtherNix|Nixes)\(' ./provider | sed 's|/[^/]*$||' | sort -u)
echo "Testing with OpenTofu, and $("$CLOUDLESS_TEST_NIX/nix" --version) beside $(nix --version)"
# The subtests named path-nix use the Nix on PATH alone.
# shellcheck disable=SC2086 # one word for each package
CLOUDLESS_TEST_CLI=tofu go test -vet=off -count=1 -timeout=20m -parallel=4 -skip=/path-nix "$@" $packages
