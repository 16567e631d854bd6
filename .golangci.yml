version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - lll
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    lll:
      line-length: 120
    misspell:
      ignore-rules:
        - substituters # a setting of Nix
    nolintlint:
      require-explanation: true
      require-specific: true
    # The import directions of docs/contributing/architecture.md: of our own packages, each may import only those listed.
    depguard:
      rules:
        provider:
          list-mode: lax
          files: ["**/provider/internal/provider/**", "!$test"]
          allow:
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/cloud
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/nixos
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/version
          deny: &ours
            - &any-of-ours
              pkg: github.com/cloudless/terraform-provider-cloudless/provider/internal/
              desc: imports run one way; see docs/contributing/architecture.md
        cloud:
          list-mode: lax
          files: ["**/provider/internal/cloud/**", "!$test"]
          allow:
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/version
          deny: *ours
        nixos:
          list-mode: lax
          files: ["**/provider/internal/nixos/**", "!$test"]
          allow:
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/changes
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/datadisk
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/hostbuild
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/install
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/memo
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/nixeval
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/progress
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/push
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/remote
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/rollout
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/target
          deny: *ours
        deploy:
          list-mode: lax
          files: ["**/provider/internal/deploy/**", "!$test"]
          allow:
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/changes
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/hostbuild
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/push
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/remote
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/subprocess
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/target
          deny: &ours-and-terraform
            - *any-of-ours
            - pkg: github.com/hashicorp/terraform-plugin
              desc: only provider, cloud and nixos know Terraform
        operator:
          list-mode: lax
          files: ["**/provider/internal/operator/**", "!$test"]
          allow:
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/flakecli
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/nixeval
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/progress
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/remote
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/rollout
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/subprocess
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/target
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/termtext
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/version
          deny: *ours-and-terraform
        progress:
          list-mode: lax
          files: ["**/provider/internal/progress/**", "!$test"]
          allow:
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/push
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/termtext
          deny: *ours-and-terraform
        rollout:
          list-mode: lax
          files: ["**/provider/internal/rollout/**", "!$test"]
          allow:
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy
          deny: *ours-and-terraform
        install:
          list-mode: lax
          files: ["**/provider/internal/install/**", "!$test"]
          allow:
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/hostbuild
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/push
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/remote
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/target
          deny: *ours-and-terraform
        hostbuild:
          list-mode: lax
          files: ["**/provider/internal/hostbuild/**", "!$test"]
          allow:
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/push
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/remote
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/termtext
          deny: *ours-and-terraform
        push:
          list-mode: lax
          files: ["**/provider/internal/push/**", "!$test"]
          allow:
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/delta
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/memo
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/remote
          deny: *ours-and-terraform
        target-and-datadisk:
          list-mode: lax
          files: ["**/provider/internal/{target,datadisk}/**", "!$test"]
          allow:
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/remote
          deny: *ours-and-terraform
        nixeval:
          list-mode: lax
          files: ["**/provider/internal/nixeval/**", "!$test"]
          allow:
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/subprocess
          deny: *ours-and-terraform
        sandbox:
          list-mode: lax
          files: ["**/provider/internal/sandbox/**", "!$test"]
          allow:
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox/guest
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox/machine
            - github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox/workdir
          deny: *ours-and-terraform
        leaves:
          list-mode: lax
          files: ["**/provider/internal/{changes,delta,flakecli,fluence,memo,nixstore,remote,subprocess,termtext,version}/**", "!$test"]
          deny: *ours-and-terraform
  exclusions:
    presets:
      - std-error-handling

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable:
    - gofumpt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/cloudless/terraform-provider-cloudless
