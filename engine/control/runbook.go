package control

import (
	"strings"

	"countersign/approvals"
	"countersign/channel/relay"
	"countersign/engine/runbook"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/store/scrub"
	"countersign/store/text"
)

// RunRunbook calls a runbook for a person, under the instance's policy and without a model.
// The outcome goes to their chat. It reports whether the identical call was open already.
func (c *Control) RunRunbook(tx *store.Tx, by Actor, at relay.Address, name, typed string) (p approvals.Proposal, joined bool, err error) {
	registry, person := c.Agents(), by.Person.Name
	name = strings.ToLower(name)
	r, found := registry.Runbooks[name]
	switch {
	case !found:
		return p, false, refusal.Errorf("there is no runbook %q; %s", text.Line(name, 60), text.Suggest(name, registry.Runbooks.Names()))
	case !r.Serves(person):
		return p, false, refusal.Errorf("%s may not run %s; the operator can add them to its `people`", person, name)
	case strings.Contains(tx.Scrub(typed), scrub.Mask): // a message arrives with its secrets masked
		return p, false, refusal.Errorf("a value holds a secret, so nothing was run; a runbook's program should read secrets itself")
	}
	args, err := r.Typed(typed)
	if err == nil {
		args, err = approvals.Canonical(args)
	}
	if err != nil {
		return p, false, err
	}
	plan, err := r.Plan(args)
	if err != nil {
		return p, false, err
	}
	call := approvals.Action{Agent: approvals.ManualAgent(person), Tool: runbook.ToolName(name), Args: args, Precondition: plan.Precondition}
	ruling, err := evaluateManual(tx, registry, approvals.Query{Agent: call.Agent, Tool: call.Tool, Scope: plan.Scope})
	if err != nil {
		return p, false, err
	}
	return c.flow.StageManual(tx, by.Stamp, at, approvals.Request{Action: call, Summary: plan.Summary, Requester: person}, ruling)
}

// StopRunbooks withdraws what the person has called at a place and can still be called back.
// It returns all their open calls there, as they stand afterwards.
func (c *Control) StopRunbooks(tx *store.Tx, by Actor, at relay.Address) ([]approvals.Proposal, error) {
	return c.flow.StopManual(tx, by.Stamp, at)
}
