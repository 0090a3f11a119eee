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
		ids, err := freeCallers(q, p.roster(), server, c.offered)
		if err != nil {
			return nil, err
		}
		if ids != nil {
			lines = append(lines, c.Tool+" (by "+some(ids)+")")
		}
	}
	return lines, nil
}

func freeCallers(q store.Querier, roster *agent.Roster, server string, d Definition) (ids []string, err error) {
	for _, a := range roster.Agents {
		if !slices.Contains(a.Tools, toolsetPrefix+server) {
			continue
		}
		ruling, err := approvals.Judge(q, approvals.Question{
			Agent: a.ID, Tool: d.Name, Scope: d.scope(), Default: approvals.Approve,
			Instance: approvals.Layer{Policy: roster.Policy, Conditions: roster.Rules}, Own: approvals.Layer{Policy: a.Policy, Conditions: a.Rules},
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
