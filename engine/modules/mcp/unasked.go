package mcp

import (
	"slices"

	"countersign/approvals"
	"countersign/engine/instance"
	"countersign/store"
)

// unasked names those of the changed tools that some agent could call without a person, each with those agents.
func (p *Pool) unasked(q store.Querier, server string, changes []Change) ([]string, error) {
	var lines []string
	for _, c := range changes {
		ids, err := freeCallers(q, p.settings(), server, c.offered)
		if err != nil {
			return nil, err
		}
		if ids != nil {
			lines = append(lines, c.Tool+" (by "+some(ids)+")")
		}
	}
	return lines, nil
}

func freeCallers(q store.Querier, settings *instance.Settings, server string, d Definition) (ids []string, err error) {
	for _, a := range settings.Agents {
		if !slices.Contains(a.Tools, toolsetPrefix+server) {
			continue
		}
		ruling, err := settings.Evaluate(q, a, approvals.Query{Tool: d.Name, Scope: d.scope(), Default: approvals.Approve})
		if err != nil {
			return nil, err
		}
		if ruling.Rule == approvals.Auto {
			ids = append(ids, a.ID)
		}
	}
	return ids, nil
}
