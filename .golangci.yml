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
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules:
        only-the-terraform-layer-knows-terraform:
          files:
            - "**/provider/internal/{fluence,deploy,nixstore,nixeval,remote,sandbox}/**"
            - "!$test"
          deny:
            - pkg: github.com/hashicorp/terraform-plugin
              desc: only provider, cloud and nixos know Terraform
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofumpt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/cloudless/terraform-provider-cloudless
