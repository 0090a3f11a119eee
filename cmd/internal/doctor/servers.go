package doctor

import (
	"context"
	"slices"
	"sync"

	"countersign/approvals"
	"countersign/engine/mcp"
	"countersign/store/checkup"
)

// servers checks the MCP servers at once, each within its own start_timeout.
func (e *exam) servers(ctx context.Context) []checkup.Finding {
	c := e.Config
	exam := mcp.Exam{Config: c.MCP, Secrets: e.Secrets, Running: e.running(), DB: e.db,
		Policies: map[string]approvals.Layer{"countersign.toml": {Policy: c.Policy, Conditions: c.Rules}}}
	for _, a := range c.Roster.Agents {
		exam.Policies["agents/"+a.ID+"/agent.toml"] = approvals.Layer{Policy: a.Policy, Conditions: a.Rules}
	}
	answers := make([][]checkup.Finding, len(c.MCP))
	var checks sync.WaitGroup
	for i, name := range c.MCP.Names() {
		// A running service's record of its child needs no credential.
		if c.Resolved("mcp."+name) || exam.Running && c.MCP[name].URL == "" {
			checks.Go(func() { answers[i] = exam.Checks(ctx, name) })
		} else {
			e.skipped = append(e.skipped, "the server of [mcp."+name+"], for want of its credential")
		}
	}
	checks.Wait()
	return slices.Concat(answers...)
}
