package gate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/prompt"
	"countersign/engine/internal/toolbox"
	"countersign/engine/internal/workflow"
	"countersign/engine/tool"
	"countersign/store"
)

// A limit is the least that a check demands of a call. Why completes "It needs approval because".
type limit struct {
	rule approvals.Rule
	why  string
	// foreign means that foreign text is the cause, so a grant for the identical call can answer it.
	foreign bool
}

func needsPerson(why string) []limit { return []limit{{rule: approvals.Approve, why: why}} }

func afterForeignText(why string) []limit {
	return []limit{{rule: approvals.Approve, why: why, foreign: true}}
}

// A check is told the rule so far and returns limits, not a result, so it cannot loosen anything.
type check func(g *Gate, ctx context.Context, c *Call, sofar approvals.Rule) ([]limit, error)

// checks are applied in this order, after the policy and the grants.
var checks = []check{(*Gate).checkRepeats, (*Gate).checkSkills, (*Gate).checkForeignText}

// Decide says whether a prepared call runs at once, needs people, or is denied. Call it once for a
// call, because it also completes the call, and may use up one of the job's page fetches.
func (g *Gate) Decide(ctx context.Context, c *Call) (approvals.Result, error) {
	result, err := g.policy(g.DB, c)
	if err != nil {
		return result, err
	}
	c.Facts.ReadOnly = result.ReadOnly
	for _, check := range checks {
		if result.Rule == approvals.Deny {
			break
		}
		limits, err := check(g, ctx, c, result.Rule)
		if err != nil {
			return result, err
		}
		result = tighten(result, limits)
	}
	return withIdenticalGrant(g.DB, c, result, c.Run.Task)
}

// tighten returns a result that is at least as strict as the one given, and as each limit.
func tighten(r approvals.Result, limits []limit) approvals.Result {
	for _, l := range limits {
		switch {
		case r.Rule == approvals.Deny || l.rule == approvals.Auto:
		case l.rule == approvals.Deny:
			r = approvals.Result{Rule: approvals.Deny, Why: l.why}
		case l.foreign:
			r = r.AfterForeignText(l.why)
		default:
			if r = r.Tighten(l.why); l.rule.Compare(r.Rule) > 0 {
				r.Rule = l.rule
			}
		}
	}
	return r
}

// policy applies the tool's default, the policies and the grants.
func (g *Gate) policy(q store.Querier, c *Call) (approvals.Result, error) {
	query := approvals.Query{Tool: c.Tool.Name, Scope: c.Plan.Scope, Facts: c.Facts, Default: approvals.Approve, AlwaysApprove: c.Plan.AlwaysApprove}
	query.ReadOnly, query.Task, query.Command = c.Tool.ReadOnly, c.Run.Task, c.command()
	query.Parts = c.ownParts()
	switch c.Tool.Consent {
	case tool.Auto:
		query.Default = approvals.Auto
	case tool.AlwaysApprove:
		query.AlwaysApprove = "such a call always needs a person"
	}
	return g.Settings().Evaluate(q, c.Agent, query)
}

// ownParts holds a fetch that saves a file to the rules for file_write too, and a browser's to those for web_fetch.
func (c *Call) ownParts() []approvals.Part {
	switch {
	case c.savesFetch():
		return []approvals.Part{{Tool: "file_write", Default: approvals.Auto}}
	case c.Tool.Set.Browses && c.Facts.Host != "":
		// The rules for the call itself say whether it is read-only, so this part must not stand against that.
		return []approvals.Part{{Tool: "web_fetch", Default: approvals.Auto, ReadOnly: true}}
	case c.Tool.ReadOnly && c.Facts.Path != "":
		// A read-only call that saves its result stays free after foreign text, as file_write does.
		return []approvals.Part{{Tool: "file_write", Default: approvals.Auto, ReadOnly: true}}
	}
	return nil
}

func (c *Call) savesFetch() bool { return c.Facts.WebRead && c.Facts.Path != "" }

// checkRepeats keeps a model from getting past people by making the same call again.
func (g *Gate) checkRepeats(_ context.Context, c *Call, sofar approvals.Rule) ([]limit, error) {
	closed, err := journal.ClosedAs(g.DB, c.Run, c.Tool.Name, c.Input.Args)
	if err != nil {
		return nil, err
	}
	_, open, err := approvals.OpenFor(g.DB, c.Action())
	switch {
	case err != nil:
		return nil, err
	case closed == journal.CallRefused:
		return []limit{{rule: approvals.Deny, why: "a person has just rejected this very call"}}, nil
	case closed == journal.CallUnknown:
		return needsPerson("the same call was made before, and whether it took effect is unknown"), nil
	case open && sofar == approvals.Auto:
		return needsPerson("the same call was put to a person a moment ago"), nil
	}
	return nil, nil
}

func (g *Gate) checkSkills(_ context.Context, c *Call, _ approvals.Rule) ([]limit, error) {
	return g.skillLimits(g.DB, c)
}

// skillLimits returns the limits of the skills that were loaded in the run's conversation, or in
// one from which its work was handed down. Those on the steps of a runbook count too.
func (g *Gate) skillLimits(q store.Querier, c *Call) ([]limit, error) {
	conversations, err := workflow.Lineage(q, c.Run)
	if err != nil {
		return nil, err
	}
	loaded, err := prompt.SkillLimits(q, conversations...)
	tools := []string{c.Tool.Name}
	for _, part := range append(g.Settings().PartsOf(c.Tool.Name), c.ownParts()...) {
		tools = append(tools, part.Tool)
	}
	var limits []limit
	for _, name := range slices.Sorted(maps.Keys(loaded)) {
		for _, each := range tools {
			rule := loaded[name].Rule(each)
			limits = append(limits, limit{rule: rule, why: fmt.Sprintf("the skill %s, which this conversation has loaded, sets %s to %q", name, each, rule)})
		}
	}
	return limits, err
}

// standingRule applies the policy and the skills' limits, which do not depend on what the run has done or read.
func (g *Gate) standingRule(q store.Querier, c *Call) (approvals.Result, error) {
	result, err := g.policy(q, c)
	if err != nil {
		return result, err
	}
	limits, err := g.skillLimits(q, c)
	return tighten(result, limits), err
}

// Unasked returns the named tool if the agent has it and needs nobody's approval for it, and otherwise nil.
func (g *Gate) Unasked(a *agent.Agent, run journal.Run, name string) (*toolbox.Tool, error) {
	t, _ := g.Tools().Find(a.Tools, name) // the error only says that there is none
	if t == nil {
		return nil, nil
	}
	result, err := g.standingRule(g.DB, &Call{Agent: a, Run: run, Tool: t})
	if err != nil || result.Rule != approvals.Auto {
		return nil, err
	}
	return t, nil
}

// mayRedirect returns the call's [tool.Call.MayRedirect].
func (g *Gate) mayRedirect(c *Call) func(string) error {
	return func(host string) error {
		unplanned := &Call{Agent: c.Agent, Tool: c.Tool, Facts: c.Facts}
		named, err := g.policy(g.DB, unplanned)
		if err != nil {
			return err
		}
		unplanned.Facts.Host = host
		there, err := g.policy(g.DB, unplanned)
		if err != nil {
			return err
		}
		if there.Rule.Compare(named.Rule) > 0 || there.Rule != approvals.Auto && !slices.Equal(there.Approvers, named.Approvers) ||
			there.NotRequester && !named.NotRequester {
			return fmt.Errorf("the policy is stricter for the host that it leads to: %s", there.Why)
		}
		if named.ReadOnly && !there.ReadOnly {
			return errors.New("it leads to a host that is not declared read-only, which needs a call of its own")
		}
		return nil
	}
}

// mayWrite returns the call's [tool.Call.MayWrite].
func (g *Gate) mayWrite(c *Call) func(string) error {
	return func(path string) error {
		write, err := g.Tools().Find(c.Agent.Tools, "file_write")
		if err != nil {
			return errors.New("this agent lacks the toolset files")
		}
		if err := c.Agent.CheckWorkspace(); err != nil {
			return err
		}
		r, err := g.standingRule(g.DB, &Call{Agent: c.Agent, Run: c.Run, Tool: write, Facts: approvals.Facts{Path: path, Owner: c.Facts.Owner}})
		if err == nil && r.Rule != approvals.Auto {
			err = fmt.Errorf("it cannot be written unasked, because %s", r.Why)
		}
		return err
	}
}
