package workflow

import (
	"crypto/rand"
	"errors"

	"countersign/engine/budget"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
)

// ReserveFee sets the worst case of a tool's paid request aside, and returns the name of
// the reservation. A call cannot wait as a run does, so what does not fit is a [refusal.Error].
func (f *Workflow) ReserveFee(tx *store.Tx, r journal.Run, worst int64) (string, error) {
	limits := f.Settings().Limits(r.Agent, tx.Now)
	// An approved call can run beside its run's next model call, which reserves under the run's id.
	claim := budget.Claim{Run: r.ID + "/" + rand.Text(), Agent: r.Agent, Task: r.Task, Day: limits[0].Day, Nano: worst}
	if worst == 0 {
		return claim.Run, nil
	}
	cost := text.Dollars(worst)
	if r.Task != "" {
		t, err := taskboard.Get(tx, r.Task)
		funds, fundsErr := f.TaskFunds(tx, r.Task)
		if err := errors.Join(err, fundsErr); err != nil {
			return "", err
		}
		if !funds.Covers(worst) {
			return "", refusal.Errorf("it can cost %s, and the task has %s left of its budget; go on without it", cost, text.Dollars(max(0, funds.Left)))
		}
		claim.Unattended = t.RunsUnattended()
	}
	switch short, err := claim.Reserve(tx, limits); {
	case err != nil || short == nil:
		return claim.Run, err
	case short.Passing:
		return "", refusal.Errorf("it can cost %s, and calls under way have reserved the rest of %s; try once more", cost, whose(short.Limit))
	default:
		return "", refusal.Errorf("it can cost %s, and %s; say so, as only midnight or a higher daily_usd changes that", cost, standing(short))
	}
}

// SettleFee replaces a reservation of [Workflow.ReserveFee] with the cost, and books that to
// the day, the run and its task.
func (f *Workflow) SettleFee(tx *store.Tx, r journal.Run, reservation string, cost int64, known bool) error {
	return errors.Join(f.settle(tx, reservation, r.Agent, cost), journal.BookFee(tx, r, cost, known), taskboard.Spend(tx, r.Task, cost))
}

func standing(short *budget.Shortfall) string {
	text := text.Dollars(short.Spent) + " of " + whose(short.Limit) + " of " + text.Dollars(short.Cap()) + " is spent"
	if short.KeptForPeople {
		text += ", whose last fifth is kept for people"
	}
	return text
}
