package gate

import (
	"countersign/approvals"
	"countersign/store"
)

// withIdenticalGrant is the last step of a decision. It allows a call again that a person has allowed for a while or for its task.
func withIdenticalGrant(q store.Querier, c *Call, r approvals.Result, task string) (approvals.Result, error) {
	if r.Rule != approvals.Approve {
		return r, nil
	}
	if c.Facts.OpensWeb { // that card allows more than its call
		return r.WithoutIdenticalGrant(), nil
	}
	// A grant does not overtake the same call's open card.
	if _, open, err := approvals.OpenFor(q, c.Action()); err != nil || open {
		return r, err
	}
	return r.WithIdenticalGrant(q, c.Action(), task)
}

// ruleAtStart is the standing rule for a proposal that is about to run. It notes the grant that [Begin] must count.
func (g *Gate) ruleAtStart(q store.Querier, c *Call, p approvals.Proposal) (approvals.Result, error) {
	now, err := g.standingRule(q, c)
	if err != nil || !p.Facts.Repeated {
		return now, err
	}
	now, err = now.StillRepeats(q, p)
	c.repeats = now.Repeats
	return now, err
}
