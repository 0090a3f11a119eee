export CGO_ENABLED := 0

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
BINARY := .build/countersign
LINTER_VERSION := v2.15.0
LINTER := .build/tools/$(LINTER_VERSION)/golangci-lint

.PHONY: build run test test-race lint bench clean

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

bench:
	go test -run '^$$' -bench . ./...

clean:
	rm -rf .build
