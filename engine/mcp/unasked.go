package mcp

import (
	"slices"
	"time"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/agent"
	"countersign/store"
	"countersign/store/audit"
)

// retellAfter keeps a server that words its tools anew at each listing from flooding people.
const retellAfter = 24 * time.Hour

// unasked returns the agents whose policy lets them call a tool without a person.
func unasked(q store.Querier, roster *agent.Roster, server string, d Definition) (ids []string, err error) {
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

// reportUnasked audits those among new and changed tools that a policy of auto covers, as
// no card will show them to anyone. It tells people of each tool once in retellAfter, and
// of maxTools at most in that time.
func (k *keeper) reportUnasked(tx *store.Tx, fresh []Definition) error {
	if tx.Now.Sub(k.toldSince) >= retellAfter {
		k.told, k.toldSince = nil, tx.Now
	}
	var all, news, names []string
	for _, d := range fresh {
		ids, err := unasked(tx, k.pool.roster(), k.name, d)
		if err != nil {
			return err
		}
		if ids == nil {
			continue
		}
		line := d.Name + " (by " + some(ids) + ")"
		if all = append(all, line); !slices.Contains(k.told, d.Name) && len(k.told)+len(names) < maxTools {
			news, names = append(news, line), append(names, d.Name)
		}
	}
	if all == nil {
		return nil
	}
	if err := audit.Append(tx, stamp(k.name), "mcp.unasked", k.name, audit.Detail{"tools": some(all)}); err != nil || news == nil {
		return err
	}
	tx.AfterCommit(func() { k.told = append(k.told, names...) })
	return k.pool.notify(tx, channel.Text{relay.Lines(
		relay.Line(relay.Strong("⚠️ The MCP server "+k.name+" has changed or added tools that run without approval")),
		relay.Line(`A policy of "auto" covers them as they are now: `, some(news), "."),
		relay.Line("What to do: read them with `countersign mcp tools "+k.name+"`, and change the policy if they are no longer fit for it."))})
}
