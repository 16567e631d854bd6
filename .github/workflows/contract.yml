# Checks the provider's requests and the sandbox's replies against the specification that Fluence serves today.
# A change on either side can fail it, so it also runs on a schedule, and apart from the other checks.
name: Contract

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  contract:
    name: Fluence's specification
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: cachix/install-nix-action@v31
      - name: Allow the user namespaces that test hosts run in
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Fetch the specification
        run: >-
          curl --fail --location --retry 3 --output "$RUNNER_TEMP/fluence.yaml"
          https://api.fluence.dev/docs/fluence-public.yaml
      - run: nix develop --command make check-contract FLUENCE_OPENAPI="$RUNNER_TEMP/fluence.yaml"
