package agentadmin

import (
	"slices"
	"strings"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/store"
	"countersign/store/refusal"
)

// OpenActivations returns the open proposals to activate the agent, whoever made them, and under whichever of its ids.
func OpenActivations(q store.Querier, a *agent.Agent) ([]approvals.Proposal, error) {
	open, err := approvals.OpenOf(q, ActivateTool)
	return slices.DeleteFunc(open, func(p approvals.Proposal) bool { return !strings.HasSuffix(p.Precondition, Pin(a, "")) }), err
}

// RefuseSecond returns a [refusal.Error] if one of the open activations makes another needless: it is approved,
// or its card shows the same files and trial, which the precondition stands for.
func RefuseSecond(open []approvals.Proposal, a *agent.Agent, precondition string) error {
	for _, p := range open {
		switch {
		case p.State != approvals.Pending:
			return refusal.Errorf("the activation of %s is approved already, as %s, and is being carried out", a.ID, p.ID)
		case p.Precondition == precondition:
			return refusal.Errorf("the activation of %s is proposed already, as %s, which waits for a decision", a.ID, p.ID)
		}
	}
	return nil
}
