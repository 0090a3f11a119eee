package mcp

import (
	"strings"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/module"
	"countersign/store"
)

// Advise implements [module.Adviser]. The name must look like a read, as a server's hint alone is its own claim.
func (Module) Advise(h *module.Host, _ *agent.Agent, calls approvals.Tally) (module.Suggestion, error) {
	server, name, _ := strings.Cut(calls.Tool, separator)
	configured := configOf(h.Settings().Tables)[server]
	if configured == nil || !readingName.MatchString(name) {
		return module.Suggestion{}, nil
	}
	d, found, err := store.Maybe(h.DB, (*Definition).fields, selectTools+`WHERE server = ? AND name = ?`, server, calls.Tool)
	if err != nil || !found || !d.seemsReadOnly() {
		return module.Suggestion{}, err
	}
	where := "Replace read_only under [mcp." + server + "]."
	if configured.ReadOnly == nil {
		where = "Add this line under [mcp." + server + "]."
	}
	return module.Suggestion{
		Call: "Calls of " + d.Name, Toolset: toolsetPrefix + server, Default: approvals.Approve, ReadOnly: configured.declaresReadOnly(d.Name),
		Where: where, Lines: configured.readOnlyWith(name),
		Check: "You vouch, for every agent, that " + name + " changes nothing whatever its arguments are, and that you trust " + server + " with private data in them.",
	}, nil
}
