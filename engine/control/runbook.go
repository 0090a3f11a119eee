package control

import (
	"strings"

	"countersign/approvals"
	"countersign/channel/relay"
	"countersign/engine/runbook"
	"countersign/store"
	"countersign/store/scrub"
	"countersign/store/words"
)

// RunRunbook calls a runbook for a person, under the instance's policy and without a model.
// The outcome goes to their chat. It reports whether the identical call was open already.
func (c *Control) RunRunbook(tx *store.Tx, by Actor, at relay.Address, name, typed string) (p approvals.Proposal, joined bool, err error) {
	roster, person := c.Roster(), by.Person.Name
	name = strings.ToLower(name)
	r, found := roster.Runbooks[name]
	switch {
	case !found:
		return p, false, words.Refuse("there is no runbook %q; %s", words.Line(name, 60), words.Suggest(name, roster.Runbooks.Names()))
	case !r.Serves(person):
		return p, false, words.Refuse("%s may not run %s; the operator can add them to its `people`", person, name)
	case strings.Contains(tx.Scrub(typed), scrub.Mask): // a message arrives with its secrets masked
		return p, false, words.Refuse("a value holds a secret, so nothing was run; a runbook's program should read secrets itself")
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
	call := approvals.Call{Agent: approvals.ByHand(person), Tool: runbook.ToolName(name), Args: args, Precondition: plan.Precondition}
	ruling, err := judgeByHand(tx, roster, approvals.Question{Agent: call.Agent, Tool: call.Tool, Scope: plan.Scope})
	if err != nil {
		return p, false, err
	}
	return c.flow.StageByHand(tx, by.Stamp, at, approvals.Draft{Call: call, Summary: plan.Summary, Requester: person}, ruling)
}

// StopRunbooks withdraws what the person has called at a place and can still be called back.
// It returns all their open calls there, as they stand afterwards.
func (c *Control) StopRunbooks(tx *store.Tx, by Actor, at relay.Address) ([]approvals.Proposal, error) {
	return c.flow.StopByHand(tx, by.Stamp, at)
}
