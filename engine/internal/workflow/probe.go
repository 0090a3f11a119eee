package workflow

import (
	"countersign/engine/budget"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/store/text"
)

// ReserveProbe sets aside the worst case of one attempt at probing an agent's new model. What does not fit is a
// [refusal.Error]. A probe that is only being repeated leaves the last fifth of a limit to people.
func (f *Workflow) ReserveProbe(tx *store.Tx, agent string, worst int64, repeated bool) error {
	if worst == 0 {
		return nil
	}
	limits := f.Settings().Limits(agent, tx.Now)
	claim := budget.Claim{Run: budget.Probe, Agent: agent, Day: limits[0].Day, Nano: worst, Unattended: repeated}
	switch short, err := claim.Reserve(tx, limits); {
	case err != nil || short == nil:
		return err
	case short.Passing:
		return refusal.Errorf("it can cost %s, and calls under way have reserved the rest of %s", text.Dollars(worst), whose(short.Limit))
	default:
		return refusal.Errorf("it can cost %s, and %s", text.Dollars(worst), standing(short))
	}
}

// SettleProbe replaces the reservation of [Workflow.ReserveProbe] with the cost.
func (f *Workflow) SettleProbe(tx *store.Tx, agent string, cost int64) error {
	return f.settle(tx, budget.Probe, agent, cost)
}
