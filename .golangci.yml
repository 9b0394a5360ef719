version: "2"

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gochecknoinits
    - gocritic
    - intrange
    - makezero
    - misspell
    - modernize
    - nilerr
    - nilnesserr
    - nolintlint
    - predeclared
    - reassign
    - revive
    - rowserrcheck
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    gocritic:
      disabled-checks: [exitAfterDefer]
    govet:
      enable: [nilness, sortslice, unusedwrite]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      # Nothing can be done about a failed Close on the way out.
      - linters: [errcheck]
        text: 'Close` is not checked'
        source: '^\s*defer '
      # In tests, a helper takes t first and a callback names what it is given.
      - linters: [revive]
        text: '^(context-as-argument|unused-parameter)'
        path: _test\.go$

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/distlock/distlock]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
