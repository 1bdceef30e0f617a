# Whatever needs root gets it through sudo; the build itself never does.
KEPT := YURT_TEST_BIN,YURT_FIRECRACKER_DIR,YURT_TOOLS_DIR,YURT_CACHE_DIR,RAPID_SEED,YURT_TEST_SOAK,YURT_TEST_FLEET,YURT_SCREENSHOTS
SUDO = $(if $(filter 0,$(shell id -u)),,sudo --preserve-env=$(KEPT) env "PATH=$(PATH)")
export PATH := $(PATH):$(or $(YURT_TOOLS_DIR),/opt/yurt/tools)/bin:/usr/sbin:/sbin

# A shared cache holds other checkouts' paths, and misreports once they are gone.
export GOLANGCI_LINT_CACHE ?= $(CURDIR)/bin/lint-cache
export RAPID_SEED ?= 1
FUZZTIME ?= 1m
# `make lint` runs the whole of vet.
GO_TEST = go test -count=1 -vet=off $(if $(SUDO),-exec '$(SUDO)')
# Commands with the same settings share Go's cache, so the dependencies are compiled only twice.
# The linker drops the debugger's tables, so the compiler need not write them.
PLAIN := CGO_ENABLED=0 GOFLAGS='$(strip $(shell go env GOFLAGS) -trimpath -gcflags=all=-dwarf=false)'
# Under the detector, compressing snapshots would take most of the suite's time.
RACE := -race -ldflags=-w -gcflags=all=-dwarf=false -gcflags='github.com/klauspost/...=-dwarf=false -race=false'
# Go's compiler and linters collect garbage less often when they are given room.
ROOMY := GOGC=400 GOMEMLIMIT=3GiB
UNITS = $$(go list ./... | grep -Ev '/(nested|e2e(/(firecracker|fleet|dist|image))?)$$')
SCHEMATHESIS_VERSION := 4.32.5
PROTOS := $(wildcard driver/nomadpb/*.proto)

.PHONY: help build run test lint unit e2e firecracker fleet host-image-test soak fuzz schemathesis bench dist generate test-tools vet e2e-build unit-build

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build the three programs into bin/
	$(ROOMY) $(PLAIN) go build -ldflags=-s -o bin/ ./cmd/...

run: build ## Install what is missing, start the stack and run a command in a sandbox
	bin/yurt setup
	bin/yurt up
	bin/yurt run -- sh -c 'echo "Hello from sandbox $$(hostname), on its own Linux $$(uname -r)"' </dev/null
	@printf '\n%s\n' 'The stack stays up. Try:'
	@printf '  %s\n' "bin/yurt run -- python3 -c 'print(6*7)'" 'bin/yurt console' 'bin/yurt status' 'bin/yurt down'

# The stack mostly waits, so two suites run at a time. The nested host would starve beside them.
test: ## Install what is missing, and run the linters and the tests on QEMU
	$(MAKE) -j2 --output-sync=target e2e unit-build lint unit
	@printf '\n%s\n' '*** FIRECRACKER WAS NOT RUN. After a change to the driver or the guest, run `make firecracker`. ***'

test-tools: build
	bin/yurt setup --for test
	$(PLAIN) go build -o bin/examples/ ./examples/...
	e2e/sdk/install.sh bin/sdk

# This, e2e-build and unit-build need no tools, so they run while those are installed.
vet: build
	$(ROOMY) $(PLAIN) go vet ./...

lint: vet test-tools ## Run the linters, and check that generated code is current
	$(ROOMY) $(PLAIN) golangci-lint run
	shellcheck .ci/run packaging/debian/p* packer/files/usr/local/sbin/* terraform/testdata/standins/* $$(find . -path ./bin -prune -o -name '*.sh' -print)
	bin/sdk/python-linters/bin/ruff check interpreter e2e/sdk/python
	bin/sdk/python-linters/bin/mypy
	bin/sdk/js-linter/node_modules/.bin/oxlint --deny-warnings e2e/sdk/js e2e/sdk/browser controlplane/console
	bin/sdk/browser/node_modules/.bin/tsc --project controlplane/console
	$(PLAIN) go run ./internal/protogen -check $(PROTOS)

# This only fills Go's cache.
unit-build: e2e-build
	$(ROOMY) go list -export -test $(RACE) $(UNITS) >/dev/null

unit: test-tools ## Test each package, under the race detector
	$(GO_TEST) $(RACE) -p 1 $(UNITS)

# The last step only fills Go's cache.
e2e-build: build
	$(ROOMY) go build $(RACE) -o bin/race/ ./cmd/yurt ./cmd/nomad-driver-yurt
	cp bin/yurt-guest bin/race/
	$(ROOMY) $(PLAIN) go test -vet=off -c -o bin/tests/ ./e2e

e2e: test-tools e2e-build ## Test a whole stack of its own, built with the race detector
	YURT_TEST_BIN=$(CURDIR)/bin/race $(PLAIN) $(GO_TEST) -timeout 40m -parallel 3 -failfast -v ./e2e

firecracker: test-tools ## Test real Firecracker, inside an emulated host
	$(PLAIN) go test -c -o bin/tests/ ./driver/slot ./e2e
	$(PLAIN) $(GO_TEST) ./internal/nested
	$(PLAIN) $(GO_TEST) -timeout 30m -v ./e2e/firecracker

fleet: export YURT_TEST_FLEET := 1
fleet: test-tools ## Test two hosts and two control planes, the packages, and the Terraform and Packer files
	bin/yurt setup --for fleet
	$(GO_TEST) -p 1 -timeout 40m -v ./terraform/... ./packer/... ./e2e/dist ./e2e/fleet

host-image-test: export YURT_TEST_FLEET := 1
host-image-test: dist build ## Build the host image with Packer, and run Firecracker sandboxes in it, all emulated
	bin/yurt setup --for fleet
	$(GO_TEST) -timeout 2h -v ./e2e/image

soak: export YURT_TEST_SOAK := 1
soak: test-tools ## Run the long tests: Docker, a browser, gigabyte files, kills at every step, and more under Firecracker
	$(PLAIN) $(GO_TEST) -run Memory ./gateway/egress
	$(GO_TEST) -v -run 'TakesEverything|Trust' ./driver/slot
	bin/yurt setup --for soak
	$(GO_TEST) -timeout 2h -v -run 'ManyCycles|ManySuspends|ForksShare|ThroughS3|RealTools|ABuildOfStages|Docker|Browser|PreviewDomain|AFileStreams|KillsAtEveryStep|ARepeatedCreateFindsItsPaused|CodeInterpreter|Attendant|E2BTemplate|E2BCommands|E2BNetworks|PortConnections|ForksExample' ./e2e
	$(GO_TEST) -timeout 20m -v ./e2e/direct
	$(PLAIN) go test -c -o bin/tests/ ./driver/slot ./e2e
	$(GO_TEST) -timeout 3h -v -run '/(conformance|suspends|files)' ./e2e/firecracker

fuzz: test-tools ## Run each fuzz target for FUZZTIME
	grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z0-9]*' . | while IFS=': ' read -r file _ target; do \
		$(GO_TEST) -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) "$$(dirname "$$file")" || exit; \
	done

schemathesis: test-tools ## Fuzz the REST API from its OpenAPI document, on a stack of its own; needs python3-venv
	python3 -m venv bin/schemathesis
	bin/schemathesis/bin/pip install --quiet schemathesis==$(SCHEMATHESIS_VERSION)
	$(GO_TEST) -timeout 1h -v -run Schemathesis ./e2e -schemathesis $(CURDIR)/bin/schemathesis/bin/schemathesis

bench: build ## Time Yurt beside runc, the bare hypervisor and nginx, and over a simulated fleet
	bin/yurt setup --for bench
	$(GO_TEST) -run '^$$' -bench . -benchtime 1x -timeout 2h -p 1 ./e2e ./e2e/scale
	$(GO_TEST) -run '^$$' -bench . -benchtime 4s ./gateway/egress

dist: ## Build an archive and a .deb into dist/
	packaging/dist.sh

generate: ## Regenerate the Go code of the .proto files
	go run ./internal/protogen $(PROTOS)
