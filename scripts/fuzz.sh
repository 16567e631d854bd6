#!/usr/bin/env bash
# Usage: fuzz.sh DURATION
# Runs each fuzz target in turn, since `go test` takes only one at a time.
set -euo pipefail
cd "$(dirname "$0")/.."

grep -rEo --include='*_test.go' '^func Fuzz[A-Za-z0-9_]*' provider | while IFS=: read -r file declaration; do
  target=${declaration#func }
  echo "fuzz: $target"
  go test -run '^$' -fuzz "^$target\$" -fuzztime "$1" -fuzzminimizetime 1s "./$(dirname "$file")" </dev/null
done
