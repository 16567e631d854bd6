# The file names, the manifest and the binary signature are what both provider registries require.
version: 2
project_name: terraform-provider-cloudless

before:
  hooks:
    - >-
      sh -c '{{ .IsSnapshot }} || grep -qxF "{{ .Version }}" provider/internal/version/VERSION ||
      { echo "The tag {{ .Tag }} does not match provider/internal/version/VERSION." >&2; exit 1; }'

snapshot:
  # In lower case, because the CLIs fold the names of archives in a mirror.
  version_template: "{{ .Version }}-snapshot"

builds:
  - &provider
    id: provider
    main: ./provider/cmd/terraform-provider-cloudless
    binary: "{{ .ProjectName }}_v{{ .Version }}"
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    env: [CGO_ENABLED=0]
    # Nothing of the machine, the folder or the hour goes into a binary.
    flags: [-trimpath, -buildvcs=false]
    ldflags: [-s -w -buildid=]
    mod_timestamp: "{{ .CommitTimestamp }}"
  - <<: *provider
    id: command
    main: ./provider/cmd/cloudless
    binary: cloudless

archives:
  - &archive
    id: provider
    ids: [provider]
    formats: [zip]
    name_template: "{{ .ProjectName }}_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    builds_info:
      mode: 0755
    files:
      - src: LICENSE
        info:
          mode: 0644
          mtime: "{{ .CommitDate }}"
  - <<: *archive
    id: command
    ids: [command]
    name_template: "cloudless_{{ .Version }}_{{ .Os }}_{{ .Arch }}"

# The registries read this file as the list of a provider's packages, so the command's archives are signed one by one.
checksum:
  ids: [provider]
  name_template: "{{ .ProjectName }}_{{ .Version }}_SHA256SUMS"
  extra_files: &manifest
    - glob: terraform-registry-manifest.json
      name_template: "{{ .ProjectName }}_{{ .Version }}_manifest.json"

signs:
  - id: provider
    artifacts: checksum
    args: &gpg
      - --batch
      - --no-armor
      - --local-user={{ .Env.GPG_FINGERPRINT }}
      - --output=${signature}
      - --detach-sign
      - ${artifact}
  - id: command
    artifacts: archive
    ids: [command]
    args: *gpg

release:
  extra_files: *manifest
  prerelease: auto
