name: Check

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  flake:
    name: nix flake check
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      # It also enables KVM, which the NixOS test needs.
      - uses: cachix/install-nix-action@v31
      - run: nix flake check --print-build-logs --keep-going

  test:
    name: make test
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: cachix/install-nix-action@v31
      - name: Allow the user namespaces that test hosts run in
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: nix develop --command make test
