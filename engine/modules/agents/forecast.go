package agents

import (
	"slices"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/instance"
	"countersign/engine/settings"
	"countersign/store"
)

// A forecast asks the policy what an agent's earlier calls would need today, and with more lines of configuration.
type forecast struct {
	db       store.Querier
	settings *instance.Settings
	agent    *agent.Agent
}

// linesFor reports whether the calls would get a card today, and returns the lines that would end that, if any may.
func (f forecast) linesFor(v variant) (lines string, asks bool, err error) {
	query := approvals.Query{
		Tool: v.calls.Tool, Scope: v.calls.Scope, Facts: v.calls.Facts, Default: v.Default,
		Command: approvals.Command{Text: v.calls.Command, Hidden: v.Hidden},
	}
	query.ReadOnly = v.ReadOnly
	now, err := f.settings.Evaluate(f.db, f.agent, query)
	if err != nil || f.isFree(v, now) {
		return "", false, err
	}
	// A card that no grant could have answered had a cause beyond the policy's approve and foreign text, such as a skill's limit.
	if isGuarded(now) || !v.calls.Facts.Repeatable {
		return "", true, nil
	}
	// The lines must do without a grant, which can end.
	query.Scope = ""
	if v.Where != "" {
		lines, err = f.declaration(v, query)
	} else {
		lines, err = f.rule(v, query)
	}
	return lines, true, err
}

// isFree reports whether the calls run without a card under that result.
func (f forecast) isFree(v variant, r approvals.Result) bool {
	outward := v.calls.Command == "" || v.calls.Facts.Network
	return r.Rule == approvals.Auto && (!v.calls.Tainted || !outward || f.settings.StaysFree(f.agent, r.ReadOnly))
}

// isGuarded reports whether the operator has asked for more than any one approver, which no advice may weaken.
func isGuarded(r approvals.Result) bool {
	return r.Rule.Compare(approvals.Approve) > 0 || len(r.Approvers) > 0 || r.NotRequester
}

// declaration tries read_only in countersign.toml, which holds for the other agents too.
func (f forecast) declaration(v variant, query approvals.Query) (string, error) {
	query.ReadOnly = true
	for _, a := range f.settings.Agents {
		if !slices.Contains(a.Tools, v.Toolset) {
			continue
		}
		then, err := f.settings.Evaluate(f.db, a, query)
		if err != nil || a.ID == f.agent.ID && !f.isFree(v, then) || then.Rule == approvals.Auto && isGuarded(then) {
			return "", err
		}
	}
	return v.Lines, nil
}

// rule tries a [[rules]] table at the end of the agent's file. If a plain approve would still win, it tries rule = "auto" in it.
func (f forecast) rule(v variant, query approvals.Query) (string, error) {
	tries := []string{v.Lines}
	if v.calls.Command == "" {
		declared := query
		declared.ReadOnly = true
		// Only a rule with read_only = false overrides that, and the operator's exception stands.
		if r, err := f.settings.Evaluate(f.db, f.agent, declared); err != nil || !r.ReadOnly {
			return "", err
		}
		// A rule on a path is about other calls to the same host, and a later auto would override it too.
		onPath := func(c approvals.Condition) bool { return c.Path != nil && c.Covers(query.Tool) }
		if !slices.ContainsFunc(slices.Concat(f.settings.Rules, f.agent.Rules), onPath) {
			tries = append(tries, v.Lines+"\nrule = \"auto\"")
		}
	}
	for _, lines := range tries {
		changed, valid := f.with(lines)
		if !valid {
			break
		}
		if then, err := f.settings.Evaluate(f.db, changed, query); err != nil || f.isFree(v, then) {
			return lines, err
		}
	}
	return "", nil
}

// with returns the agent with the rules that its file would have after pasting. A file with rules = [...] cannot take the lines.
func (f forecast) with(lines string) (changed *agent.Agent, valid bool) {
	a := *f.agent
	a.Rules = nil
	file, err := settings.Parse(agent.SettingsFile, []byte(a.Files[agent.SettingsFile].Text+"\n"+lines))
	if err == nil {
		_, err = file.Take("rules", &a.Rules)
	}
	return &a, err == nil
}
