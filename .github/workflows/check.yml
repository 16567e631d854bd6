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
    name: make test in nix develop
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
          # The test of an upgrade builds an earlier release.
          fetch-depth: 0
      - uses: cachix/install-nix-action@v31
      - name: Allow the user namespaces that test hosts run in
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: nix develop --command make test test-machines

  # The systemd suite takes root and the distribution's own /usr, so the job above skips it.
  test-as-root:
    name: make test as root, with the distribution's packages
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
          # The test of an upgrade builds an earlier release.
          fetch-depth: 0
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
          cache: false
      # scripts/tools.sh takes Terraform and OpenTofu from conda-forge.
      - uses: mamba-org/setup-micromamba@v2
      - name: Allow the user namespaces that test hosts run in
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: sudo env "PATH=$PATH" make test test-machines

  vm:
    name: make test-vm demo-vm
    runs-on: ubuntu-latest
    timeout-minutes: 45
    env:
      CLOUDLESS_SANDBOX_ACCEL: tcg
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - uses: mamba-org/setup-micromamba@v2
      - name: Allow the user namespaces that the rig is built in
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: make --jobs=2 --output-sync=target test-vm demo-vm
