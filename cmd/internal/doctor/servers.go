package doctor

import (
	"context"
	"slices"

	"countersign/approvals"
	"countersign/engine/mcp"
	"countersign/store/health"
)

func (e *exam) servers(ctx context.Context) []health.Result {
	c := e.Config
	exam := mcp.Exam{Config: c.MCP, Secrets: e.Secrets, Running: e.running(), DB: e.db, Toolsets: slices.Concat(e.Plugins.Toolsets, c.Runbooks.Toolsets()),
		Policies: map[string]approvals.Layer{"countersign.toml": {Policy: c.Policy, Conditions: c.Rules}}}
	for _, a := range c.Registry.Agents {
		exam.Policies["agents/"+a.ID+"/agent.toml"] = approvals.Layer{Policy: a.Policy, Conditions: a.Rules}
	}
	var names []string
	for _, name := range c.MCP.Names() {
		// A running service's record of its child needs no credential.
		if c.Resolved("mcp."+name) || exam.Running && c.MCP[name].URL == "" {
			names = append(names, name)
		} else {
			e.skipped = append(e.skipped, "the server of [mcp."+name+"], for want of its credential")
		}
	}
	return exam.Checks(ctx, names...)
}
