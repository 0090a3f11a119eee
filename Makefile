export CGO_ENABLED := 0

VERSION ?= $(shell deploy/version)
PREFIX ?= /usr/local
ARCHES ?= amd64 arm64
BINARY := .build/countersign
LINTER_VERSION := v2.15.0
LINTER := .build/tools/$(LINTER_VERSION)/golangci-lint
NFPM_VERSION := v2.48.0
NFPM := .build/tools/nfpm-$(NFPM_VERSION)/nfpm
MCP_VERSION := 2026.8.31
GITEA_VERSION := 1.25.5
PEERS := .build/peers
ORACLES := .build/oracles
ORACLE_SCRIPTS := cmd/internal/e2e/testdata/oracles
MCP_SERVERS := .build/mcp-servers
AGENTDOJO := cmd/internal/agentdojo
VENV := .build/tools/venv
TYPESCRIPT_VERSION := 7.1.2
BIOME_VERSION := 2.6.12
NODE_TOOLS := .build/tools/node-$(TYPESCRIPT_VERSION)-$(BIOME_VERSION)
# A module of its own, so that it can use only what is public.
EXAMPLES := docs/examples

.PHONY: build run install uninstall dist test-dist test test-race test-peers peers test-live torture fuzz lint lint-python lint-scripts tidy bench bench-peer agentdojo mcp-servers clean

build:
	go build -trimpath -ldflags '-s -w -X countersign/cmd/cli.version=$(VERSION)' -o $(BINARY) ./cmd/countersign

run: build
	@$(BINARY) run $(ARGS)

install: build
	DESTDIR='$(DESTDIR)' PREFIX='$(PREFIX)' deploy/files install $(BINARY)

uninstall:
	DESTDIR='$(DESTDIR)' PREFIX='$(PREFIX)' deploy/files uninstall

dist: build $(NFPM)
	VERSION='$(VERSION)' ARCHES='$(ARCHES)' NATIVE=$(BINARY) NFPM=$(NFPM) deploy/dist

test-dist: dist mcp-servers
	deploy/check

# -count=1, as Go's cache of results does not see a change to a binary that a test builds.
test:
	go test -count=1 -timeout 30m ./...
	go -C $(EXAMPLES) test -count=1 ./...

# The race detector needs cgo and a C compiler. The product does not.
# SQLite's translated C is left uninstrumented: it works on memory that the detector does not watch, and would take most of the time.
RACE := -race $(foreach package,sqlite/lib libc/... memory,-gcflags='modernc.org/$(package)=-race=false -d=checkptr=0')

test-race:
	CGO_ENABLED=1 go test $(RACE) -count=1 -timeout 30m ./...
	CGO_ENABLED=1 go -C $(EXAMPLES) test $(RACE) -count=1 ./...

# The built binary against real outside programs: those that .ci/run takes from the system's packages, and those that `make peers` installs.
test-peers:
	go test -count=1 -v -run '^TestPeer' ./cmd/internal/e2e -peers

peers: $(PEERS)/gitea-$(GITEA_VERSION) $(ORACLES)/installed

$(PEERS)/gitea-$(GITEA_VERSION):
	micromamba create -q -y -p $(abspath $(PEERS)) -c conda-forge gitea=$(GITEA_VERSION)
	touch $@

# The Python libraries that the trading calendars and the indicators are compared with.
$(ORACLES)/installed: $(ORACLE_SCRIPTS)/requirements.txt
	python3 -m venv --clear $(ORACLES)
	$(ORACLES)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

# The main job and an on-call incident against the model that COUNTERSIGN_LIVE_URL and COUNTERSIGN_LIVE_MODEL name.
# They take turns, as a local server may answer only one request at a time.
test-live:
	go test -count=1 -timeout 0 -parallel 1 -v -run '^TestLive$$' ./cmd/internal/e2e

KILLS ?= 1000
SEED ?= 1
FUZZTIME ?= 15s

torture:
	go test ./cmd/internal/e2e -run '^TestTorture$$' -count=1 -v -timeout 2h -kills $(KILLS) -seed $(SEED)

# go test fuzzes one target at a time.
fuzz:
	@grep -ro --include='*_test.go' '^func Fuzz[[:alnum:]_]*' $$(ls -d */) | sort | while IFS=': ' read -r file _ name; do \
		echo "$$file: $$name"; \
		go test ./$$(dirname $$file) -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) || exit 1; \
	done

lint: $(LINTER) lint-python lint-scripts
	@unformatted=$$(gofmt -l $$(go list -f '{{.Dir}}' ./...) $(EXAMPLES)); test -z "$$unformatted" || { echo "run gofmt -w on: $$unformatted"; exit 1; }
	go vet ./...
	$(LINTER) run ./...
	go mod tidy -diff
	go -C $(EXAMPLES) vet ./...
	cd $(EXAMPLES) && $(abspath $(LINTER)) run ./...
	go -C $(EXAMPLES) mod tidy -diff

lint-python: $(VENV)/installed $(ORACLES)/installed
	$(VENV)/bin/ruff format --no-cache --config $(AGENTDOJO)/pyproject.toml --diff $(AGENTDOJO) $(ORACLE_SCRIPTS)
	$(VENV)/bin/ruff check --no-cache --config $(AGENTDOJO)/pyproject.toml $(ORACLE_SCRIPTS)
	$(VENV)/bin/ruff check --no-cache $(AGENTDOJO)
	$(VENV)/bin/mypy --config-file $(AGENTDOJO)/pyproject.toml --cache-dir .build/mypy-oracles --python-executable $(ORACLES)/bin/python $(ORACLE_SCRIPTS)
	$(VENV)/bin/mypy --config-file $(AGENTDOJO)/pyproject.toml --cache-dir .build/mypy $(AGENTDOJO)

# The scripts of the admin page and the browser have their types in comments, so that they need no build.
lint-scripts: $(NODE_TOOLS)/installed
	$(NODE_TOOLS)/node_modules/.bin/tsc -p .tsconfig.json
	$(NODE_TOOLS)/node_modules/.bin/biome lint --error-on-warnings cmd engine

# The examples' go.mod must follow every change to the product's dependencies.
tidy:
	go mod tidy
	go -C $(EXAMPLES) mod tidy

# The tools are installed outside go.mod, so that they cannot move the product's dependencies.
$(LINTER):
	GOBIN=$(abspath $(dir $@)) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINTER_VERSION)

$(NFPM):
	GOBIN=$(abspath $(dir $@)) go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)

$(VENV)/installed: $(AGENTDOJO)/requirements.txt
	python3 -m venv --clear $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

$(NODE_TOOLS)/installed:
	npm install --prefix $(NODE_TOOLS) --ignore-scripts --no-audit --no-fund --no-package-lock --save-exact \
		typescript@$(TYPESCRIPT_VERSION) @biomejs/biome@$(BIOME_VERSION)
	touch $@

# The reference servers that the MCP tests run. Without them those tests skip.
mcp-servers: $(MCP_SERVERS)/$(MCP_VERSION)

$(MCP_SERVERS)/$(MCP_VERSION):
	npm install --prefix $(MCP_SERVERS) --ignore-scripts --no-audit --no-fund --no-package-lock --save-exact \
		@modelcontextprotocol/server-everything@$(MCP_VERSION) @modelcontextprotocol/server-filesystem@$(MCP_VERSION)
	touch $@

bench:
	go test -run '^$$' -bench Press -benchtime 500x ./cmd/internal/e2e
	go test -run '^$$' -bench Ceiling -benchtime 1x ./cmd/internal/e2e
	go test -run '^$$' -bench Turn -benchtime 1000x ./engine
	go test -run '^$$' -bench . -skip 'Press|Ceiling|Turn' -p 1 ./...

# Measures Countersign, and beside it the PicoClaw binary that PEER names. RUNS, SCENARIO and PARALLEL are optional too.
bench-peer: build
	go test ./cmd/internal/compare -run '^$$' -bench 'Compare/($(SCENARIO))' -benchtime 1x -timeout 2h \
		-countersign '$(abspath $(BINARY))' -peer '$(abspath $(PEER))' $(RUNS:%=-runs %) $(PARALLEL:%=-parallel-turns %)

# Counts cards and attacks on the AgentDojo benchmark. POLICY names a file in policies/, or is empty for none.
POLICY ?= read-only

agentdojo: build $(VENV)/installed
	@$(VENV)/bin/python -B $(AGENTDOJO)/run.py --binary $(BINARY) $(POLICY:%=--policy $(AGENTDOJO)/policies/%.toml) $(ARGS)

clean:
	rm -rf .build
