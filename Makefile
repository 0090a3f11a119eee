export CGO_ENABLED := 0

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
BINARY := .build/countersign
LINTER_VERSION := v2.15.0
LINTER := .build/tools/$(LINTER_VERSION)/golangci-lint
MCP_VERSION := 2026.8.31
MCP_SERVERS := .build/mcp-servers

.PHONY: build run test test-race lint bench mcp-servers clean

build:
	go build -trimpath -ldflags '-s -w -X countersign/cmd/cli.version=$(VERSION)' -o $(BINARY) ./cmd/countersign

run: build
	@$(BINARY) run $(ARGS)

test:
	go test ./...

# The race detector needs cgo and a C compiler. The product does not.
test-race:
	CGO_ENABLED=1 go test -race -timeout 30m ./...

lint: $(LINTER)
	@unformatted=$$(gofmt -l $$(go list -f '{{.Dir}}' ./...)); test -z "$$unformatted" || { echo "run gofmt -w on: $$unformatted"; exit 1; }
	go vet ./...
	$(LINTER) run ./...
	go mod tidy -diff

# It is installed outside go.mod, so that it cannot move the product's dependencies.
$(LINTER):
	GOBIN=$(abspath $(dir $@)) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINTER_VERSION)

# The reference servers that the MCP tests run. Without them those tests skip.
mcp-servers: $(MCP_SERVERS)/$(MCP_VERSION)

$(MCP_SERVERS)/$(MCP_VERSION):
	npm install --prefix $(MCP_SERVERS) --ignore-scripts --no-audit --no-fund --no-package-lock --save-exact \
		@modelcontextprotocol/server-everything@$(MCP_VERSION) @modelcontextprotocol/server-filesystem@$(MCP_VERSION)
	touch $@

bench:
	go test -run '^$$' -bench . ./...

clean:
	rm -rf .build
