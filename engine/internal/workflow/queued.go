package workflow

import (
	"slices"

	"countersign/approvals"
	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/audit"
	"countersign/taskboard"
)

// WithdrawQueued withdraws the agents' calls that needed no card and only wait for their turn, as nobody would
// be asked before they run. It takes those for the person's chat at the address, and for the task if one is named. It returns their ids.
func (w *Workflow) WithdrawQueued(tx *store.Tx, by audit.Actor, at relay.Address, task string) (ids []string, err error) {
	approved, err := approvals.IDsIn(tx, approvals.Approved)
	if err != nil {
		return nil, err
	}
	for _, id := range approved {
		p, err := approvals.Get(tx, id) // afresh, as it goes with an earlier call that is withdrawn
		if err != nil {
			return nil, err
		}
		if p.State != approvals.Approved || len(p.Votes) > 0 || p.Kind() != approvals.AgentCall {
			continue
		}
		c, err := journal.ConversationOf(tx, p.Run)
		if err != nil {
			return nil, err
		}
		above, err := taskboard.Ancestry(tx, p.Task)
		if err != nil {
			return nil, err
		}
		if c.With != at && !slices.Contains(above, task) {
			continue
		}
		if p, err = w.callOff(tx, by, p.ID, at.Person+" said to stop"); err != nil {
			return nil, err
		}
		if _, err := w.conclude(tx, p, "Do not make it again unless you are asked to.", Outcome{}); err != nil {
			return nil, err
		}
		ids = append(ids, p.ID)
	}
	return ids, nil
}

// WorkAt returns the pieces of work that agents are on for a person's chat this very moment, other than schedules.
// Those that are worked in that chat's conversation with the given agent are left out.
func WorkAt(q store.Querier, at relay.Address, butAgent string) (tasks []taskboard.Task, err error) {
	busy, err := journal.BusyAt(q, at)
	if err != nil || len(busy) == 0 {
		return nil, err
	}
	open, err := journal.OpenRuns(q)
	if err != nil {
		return nil, err
	}
	for _, r := range open {
		if r.Task == "" || r.Stop != "" || !slices.Contains(busy, r.Conversation) {
			continue
		}
		status, err := StatusOf(q, r.Task, r.ID, journal.Conversation{})
		if err != nil {
			return nil, err
		}
		if status.Subject == "" || slices.ContainsFunc(tasks, func(t taskboard.Task) bool { return t.ID == status.Subject }) {
			continue
		}
		t, err := taskboard.Get(q, status.Subject)
		if err != nil {
			return nil, err
		}
		if r.Task != t.ID || r.Agent != butAgent || !t.InChat(at) {
			tasks = append(tasks, t)
		}
	}
	return tasks, nil
}
