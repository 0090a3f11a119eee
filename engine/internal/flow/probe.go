package flow

import (
	"countersign/engine/internal/spending"
	"countersign/store"
	"countersign/store/words"
)

// ReserveProbe sets aside the worst case of one attempt at probing an agent's new model. What does not fit is a
// [words.Refusal]. A probe that is only being repeated leaves the last fifth of a limit to people.
func (f *Flow) ReserveProbe(tx *store.Tx, agent string, worst int64, repeated bool) error {
	if worst == 0 {
		return nil
	}
	limits := spending.Limits(f.Roster(), agent, tx.Now)
	claim := spending.Claim{Run: spending.Probe, Agent: agent, Day: limits[0].Day, Nano: worst, Unattended: repeated}
	switch short, err := claim.Reserve(tx, limits); {
	case err != nil || short == nil:
		return err
	case short.Passing:
		return words.Refuse("it can cost %s, and calls under way have reserved the rest of %s", words.Dollars(worst), whose(short.Limit))
	default:
		return words.Refuse("it can cost %s, and %s", words.Dollars(worst), standing(short))
	}
}

// SettleProbe replaces the reservation of [Flow.ReserveProbe] with the cost.
func (f *Flow) SettleProbe(tx *store.Tx, agent string, cost int64) error {
	return f.settle(tx, spending.Probe, agent, cost)
}
