package mcp

import (
	"slices"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/store"
)

// unasked names those of the changed tools that some agent could call without a person, each with those agents.
func (p *Pool) unasked(q store.Querier, server string, changes []Change) ([]string, error) {
	var lines []string
	for _, c := range changes {
		ids, err := freeCallers(q, p.registry(), server, c.offered)
		if err != nil {
			return nil, err
		}
		if ids != nil {
			lines = append(lines, c.Tool+" (by "+some(ids)+")")
		}
	}
	return lines, nil
}

func freeCallers(q store.Querier, registry *agent.Registry, server string, d Definition) (ids []string, err error) {
	for _, a := range registry.Agents {
		if !slices.Contains(a.Tools, toolsetPrefix+server) {
			continue
		}
		ruling, err := approvals.Evaluate(q, approvals.Query{
			Agent: a.ID, Tool: d.Name, Scope: d.scope(), Default: approvals.Approve,
			Instance: approvals.Layer{Policy: registry.Policy, Conditions: registry.Rules}, Own: approvals.Layer{Policy: a.Policy, Conditions: a.Rules},
		})
		if err != nil {
			return nil, err
		}
		if ruling.Rule == approvals.Auto {
			ids = append(ids, a.ID)
		}
	}
	return ids, nil
}
