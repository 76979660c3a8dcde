version: "2"
run:
  tests: true
  build-tags: [release]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
    - wastedassign
  settings:
    misspell:
      ignore-rules: [neighbour, neighbours, colour, colours, behaviour, honour, honours, cancelled, labelled, modelled]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    generated: strict
    presets: [std-error-handling]
    rules:
      # Package opaque reads the boxes of public types through pointer conversions.
      - linters: [unused]
        text: '^(field|type) \w*[bB]ox is unused'
      - linters: [unused]
        path: internal/sys/opaque/opaque\.go
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt]
