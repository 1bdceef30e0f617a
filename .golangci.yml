version: "2"

linters:
  default: standard
  # `make lint` runs `go vet` itself.
  disable: [govet]
  enable:
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        everywhere:
          allow: ["$gostd", "github.com", "golang.org", "google.golang.org", "pgregory.net", "github.com/hashicorp/nomad/api"]
          deny:
            - pkg: github.com/hashicorp/nomad/
              desc: only nomad/api is open source
          list-mode: lax
        api:
          files: ["**/api/**", "!$test"]
          list-mode: strict
          allow: ["$gostd", "github.com/yurt-sandbox/yurt/api"]
        guest:
          files: ["**/guest/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/yurt-sandbox/yurt/api/agent
            - github.com/yurt-sandbox/yurt/guest
            - github.com/yurt-sandbox/yurt/internal/duplex
            - github.com/yurt-sandbox/yurt/internal/link
            - github.com/yurt-sandbox/yurt/internal/tarball
          deny:
            - pkg: github.com/yurt-sandbox/yurt
              desc: the guest knows nothing of the host but its protocol
        gateway:
          files: ["**/gateway/**", "!$test"]
          list-mode: lax
          deny:
            - pkg: github.com/hashicorp/nomad
              desc: the gateway parses hostile traffic, and has no say in scheduling
            - pkg: github.com/yurt-sandbox/yurt/driver
              desc: the gateway is handed its sockets
            - pkg: github.com/yurt-sandbox/yurt/controlplane
              desc: the gateway has no access to the record
        beneath-the-driver:
          files: ["**/driver/*/**", "!**/driver/nomadpb/**"]
          list-mode: lax
          deny:
            - pkg: github.com/hashicorp
              desc: only the driver package itself speaks Nomad
            - pkg: github.com/yurt-sandbox/yurt/driver/nomadpb
              desc: only the driver package itself speaks Nomad
    misspell:
      ignore-rules: [cancelled]
    staticcheck:
      # Error messages often start with a name: Nomad, Consul, Firecracker.
      checks: [all, -ST1005, -ST1000, -ST1003, -ST1020, -ST1021, -ST1022]
      dot-import-whitelist: [github.com/yurt-sandbox/yurt/internal/testenv]
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: _test\.go
        linters: [revive]
        text: dot-imports

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/yurt-sandbox/yurt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
