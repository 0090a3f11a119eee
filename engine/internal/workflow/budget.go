package workflow

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"countersign/approvals"
	"countersign/channel"
	"countersign/engine/budget"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
)

const raiseQuestion = "budget_raise"

// A raise is what approving a [raiseQuestion] does.
type raise struct {
	budget.Limit
	// The names are stored in open proposals.
	From int64 `json:"From"`
	By   int64 `json:"By"`
}

func whose(l budget.Limit) string {
	if l.Agent == "" {
		return "the instance's daily budget"
	}
	return l.Agent + "'s daily budget"
}

// Reserve sets the worst case of a run's next model call aside. If that does not fit, it
// parks the run instead and reports false; at a limit, people are told and asked.
func (w *Workflow) Reserve(tx *store.Tx, r journal.Run, c journal.Conversation, claim budget.Claim) (bool, error) {
	short, err := claim.Reserve(tx, w.Settings().Limits(r.Agent, tx.Now))
	if err != nil || short == nil {
		return err == nil, err
	}
	midnight := text.Clock(0).After(tx.Now.In(w.Settings().Zone))
	first, err := journal.Park(tx, r, midnight, !short.Passing)
	if err != nil {
		return false, err
	}
	if err := w.SaveRun(tx, r); err != nil {
		return false, err
	}
	if short.Passing { // other calls have only reserved the rest, so there is room again soon
		return false, nil
	}
	state := standing(short) + ", and the next model call can cost " + text.Dollars(claim.Nano)
	if short.KeptForPeople {
		state += "; the last fifth is kept for people"
	}
	// Work that no person asked for gets no notice, as the approvers' card says it all.
	if first && c.With.Person != "" {
		notice := "⏸ " + cmp.Or(r.Task, r.Agent) + " waits: " + state + ". It goes on at midnight, or when an approver raises the limit."
		if err := w.Tell(tx, r, c, channel.Plain(notice)); err != nil {
			return false, err
		}
	}
	if first {
		if err := audit.Append(tx, audit.System("budget"), "budget.waiting", r.ID, audit.Detail{"agent": r.Agent, "task": r.Task, "cause": state}); err != nil {
			return false, err
		}
	}
	if ask, err := short.TakeQuestion(tx); err != nil || !ask {
		return false, err
	}
	more := raise{Limit: short.Limit, From: short.Cap(), By: max(short.Nano, 2*claim.Nano)}
	key, err := json.Marshal(more)
	if err != nil {
		return false, err
	}
	_, err = w.Ask(tx, audit.System("budget"), Question{
		Kind: raiseQuestion, From: "the budget guard", Why: "work waits for it", Key: string(key), Deadline: midnight,
		Text: fmt.Sprintf("Raise %s by %s, for today only?\n%s.", whose(short.Limit), text.Dollars(more.By), state),
	})
	return false, err
}

func raiseLimit(tx *store.Tx, by audit.Actor, key string) error {
	var r raise
	if err := json.Unmarshal([]byte(key), &r); err != nil {
		return err
	}
	if err := unpark(tx, true); err != nil {
		return err
	}
	if err := r.Raise(tx, r.By); err != nil {
		return err
	}
	return audit.Append(tx, by, "budget.raised", r.Agent, audit.Detail{"day": r.Day, "by_nano_usd": r.By})
}

// ReconsiderLimits follows a change of the settings. Parked runs try again, and a card that
// asks to raise a limit is withdrawn if that is no longer the one in force.
func (w *Workflow) ReconsiderLimits(tx *store.Tx) error {
	if err := journal.Unpark(tx, true); err != nil {
		return err
	}
	pending, err := approvals.InState(tx, approvals.Pending, -1)
	for _, p := range pending {
		r, isRaise := raiseOf(p)
		inForce := func(l budget.Limit) bool { return l.Agent == r.Agent && l.Nano == r.Nano }
		if !isRaise || slices.ContainsFunc(w.Settings().Limits(r.Agent, tx.Now), inForce) {
			continue
		}
		if _, err := w.Approvals.Withdraw(tx, audit.System("budget"), p.ID, "daily_usd has been changed"); err != nil {
			return err
		}
		if err := r.ForgetQuestion(tx); err != nil {
			return err
		}
	}
	return err
}

func raiseOf(p approvals.Proposal) (r raise, isRaise bool) {
	isRaise = p.Kind() == approvals.Question && p.Tool == raiseQuestion && json.Unmarshal([]byte(p.Precondition), &r) == nil
	return r, isRaise
}

func unpark(tx *store.Tx, all bool) error {
	tx.Wake(Topic)
	return journal.Unpark(tx, all)
}

// settle replaces a reservation, if there is one, with what its calls have cost.
func (w *Workflow) settle(tx *store.Tx, reservation, agent string, cost int64) error {
	released, err := budget.Release(tx, reservation)
	if err == nil && released {
		err = unpark(tx, false)
	}
	if err != nil || cost == 0 {
		return err
	}
	limits := w.Settings().Limits(agent, tx.Now)
	if err := budget.Charge(tx, budget.Spend{Day: limits[0].Day, Agent: agent, Nano: cost}); err != nil {
		return err
	}
	for _, l := range limits {
		if err := w.warn(tx, l); err != nil {
			return err
		}
	}
	return nil
}

func (w *Workflow) warn(tx *store.Tx, l budget.Limit) error {
	s, err := l.Stand(tx)
	if err != nil {
		return err
	}
	if due, err := s.TakeWarning(tx); err != nil || !due {
		return err
	}
	content := fmt.Sprintf("⚠️ 80%% of %s is spent: %s of %s. Scheduled work now waits, and the rest is kept for people.", whose(l), text.Dollars(s.Spent), text.Dollars(s.Cap()))
	if err := w.Outbox.Notify(tx, Notice("", content)); err != nil {
		return err
	}
	return audit.Append(tx, audit.System("budget"), "budget.warned", l.Agent, audit.Detail{"spent_nano_usd": s.Spent})
}

// ChargeOrphans charges the model calls that a crash cut off, at the worst case that was reserved for them.
func ChargeOrphans(tx *store.Tx) error { return ChargeOrphan(tx, "") }

// ChargeOrphan is [ChargeOrphans] for one run, which a fault has interrupted.
func ChargeOrphan(tx *store.Tx, run string) error {
	orphans, err := budget.TakeOrphans(tx, run)
	if err != nil || len(orphans) == 0 {
		return err
	}
	for _, c := range orphans {
		if err := taskboard.Spend(tx, c.Task, c.Nano); err != nil {
			return err
		}
		if err := audit.Append(tx, audit.System("recovery"), "budget.assumed", c.Run, audit.Detail{"agent": c.Agent, "nano_usd": c.Nano}); err != nil {
			return err
		}
	}
	return unpark(tx, false)
}

// TaskFunds returns what a task's runs may still reserve, under its own budget or else the default one.
// Without a task there is no limit.
func (w *Workflow) TaskFunds(q store.Querier, id string) (taskboard.Funds, error) {
	if id == "" {
		return taskboard.Funds{}, nil
	}
	funds, err := w.Settings().Tasks.FundsOf(q, id)
	if err != nil {
		return funds, err
	}
	reserved, err := budget.ReservedFor(q, id, !funds.Default)
	funds.Left -= reserved
	return funds, err
}

// ReserveFee sets the worst case of a tool's paid request aside, and returns the name of
// the reservation. A call cannot wait as a run does, so what does not fit is a [refusal.Error].
func (w *Workflow) ReserveFee(tx *store.Tx, r journal.Run, worst int64) (string, error) {
	limits := w.Settings().Limits(r.Agent, tx.Now)
	// An approved call can run beside its run's next model call, which reserves under the run's id.
	claim := budget.Claim{Run: r.ID + "/" + rand.Text(), Agent: r.Agent, Task: r.Task, Day: limits[0].Day, Nano: worst}
	if worst == 0 {
		return claim.Run, nil
	}
	if r.Task != "" {
		t, err := taskboard.Get(tx, r.Task)
		funds, fundsErr := w.TaskFunds(tx, r.Task)
		if err := errors.Join(err, fundsErr); err != nil {
			return "", err
		}
		if !funds.Covers(worst) {
			return "", refusal.Errorf("it can cost %s, and the task has %s left of its budget; go on without it", text.Dollars(worst), text.Dollars(max(0, funds.Left)))
		}
		claim.Unattended = t.RunsUnattended()
	}
	return claim.Run, reserveOrRefuse(tx, claim, limits, "; try once more", "; say so, as only midnight or a higher daily_usd changes that")
}

// SettleFee replaces a reservation of [Workflow.ReserveFee] with the cost, and books that to
// the day, the run and its task.
func (w *Workflow) SettleFee(tx *store.Tx, r journal.Run, reservation string, cost int64, known bool) error {
	if err := w.settle(tx, reservation, r.Agent, cost); err != nil {
		return err
	}
	if err := journal.ChargeFee(tx, r, cost, known); err != nil {
		return err
	}
	return taskboard.Spend(tx, r.Task, cost)
}

// reserveOrRefuse reserves a claim that cannot wait. Its refusal ends with one of the two pieces of advice.
func reserveOrRefuse(tx *store.Tx, claim budget.Claim, limits []budget.Limit, ifReserved, ifSpent string) error {
	short, err := claim.Reserve(tx, limits)
	if err != nil || short == nil {
		return err
	}
	cost := text.Dollars(claim.Nano)
	if short.Passing {
		return refusal.Errorf("it can cost %s, and calls under way have reserved the rest of %s%s", cost, whose(short.Limit), ifReserved)
	}
	if short.KeptForPeople {
		ifSpent = ", whose last fifth is kept for people" + ifSpent
	}
	return refusal.Errorf("it can cost %s, and %s%s", cost, standing(short), ifSpent)
}

func standing(short *budget.Shortfall) string {
	return text.Dollars(short.Spent) + " of " + whose(short.Limit) + " of " + text.Dollars(short.Cap()) + " is spent"
}

// ReserveProbe sets aside the worst case of one attempt at probing an agent's new model. What does not fit is a
// [refusal.Error]. A probe that is only being repeated leaves the last fifth of a limit to people.
func (w *Workflow) ReserveProbe(tx *store.Tx, agent string, worst int64, repeated bool) error {
	if worst == 0 {
		return nil
	}
	limits := w.Settings().Limits(agent, tx.Now)
	claim := budget.Claim{Run: budget.Probe, Agent: agent, Day: limits[0].Day, Nano: worst, Unattended: repeated}
	return reserveOrRefuse(tx, claim, limits, "", "")
}

// SettleProbe replaces the reservation of [Workflow.ReserveProbe] with the cost.
func (w *Workflow) SettleProbe(tx *store.Tx, agent string, cost int64) error {
	return w.settle(tx, budget.Probe, agent, cost)
}
