GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := bin/golangci-lint-$(GOLANGCI_LINT_VERSION)

# Every package of every module in go.work.
PACKAGES = $(shell go list -m -f '{{.Dir}}/...' | sed 's|^$(CURDIR)|.|')

.PHONY: test lint bench chaos interop servers

# ARGS goes to go test, as in: make test ARGS='-run Conformance -v'
test: servers
	@scripts/require.sh cc
	DISTLOCK_REQUIRE_SERVERS=1 go test -race $(ARGS) $(PACKAGES)

lint: $(GOLANGCI_LINT)
	go build $(PACKAGES)
	go vet $(PACKAGES)
	go vet -tags interop $(PACKAGES)
	$(GOLANGCI_LINT) run --allow-parallel-runners $(PACKAGES)
	$(GOLANGCI_LINT) run --allow-parallel-runners --build-tags interop $(PACKAGES)

bench: servers
	go run ./lab/bench $(ARGS)

chaos: servers
	go run ./lab/chaos $(ARGS)

interop: servers
	@scripts/require.sh cc jdk maven
	DISTLOCK_REQUIRE_SERVERS=1 go test -race -tags interop $(ARGS) ./lab/interop/...

servers:
	@scripts/require.sh redis zookeeper

$(GOLANGCI_LINT):
	GOBIN='$(CURDIR)/bin' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
	mv bin/golangci-lint $@
