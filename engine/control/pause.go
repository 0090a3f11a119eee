package control

import (
	"cmp"

	"countersign/approvals/guard"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/workflow"
	"countersign/store"
	"countersign/store/audit"
	"countersign/taskboard"
)

// Pause holds all work of the named agent, or without a name of all. A step that is
// under way finishes; nothing further starts, approved calls included.
func (c *Control) Pause(tx *store.Tx, by Actor, name string) error {
	return c.changePauses(tx, by, name, "paused", journal.Pause)
}

// Resume lets the named agent go on and nothing else, or without a name ends every pause.
func (c *Control) Resume(tx *store.Tx, by Actor, name string) error {
	return c.changePauses(tx, by, name, "resumed", journal.Unpause)
}

func (c *Control) changePauses(tx *store.Tx, by Actor, name, action string, change func(*store.Tx, string) error) error {
	if err := by.MustBeApprover("pause and resume"); err != nil {
		return err
	}
	if name != "" {
		a, err := c.Agents().Named(name)
		if err != nil {
			return err
		}
		name = a.ID
	}
	if err := change(tx, name); err != nil {
		return err
	}
	tx.Wake(taskboard.Topic)
	tx.Wake(taskboard.ClerkTopic)
	return audit.Append(tx, by.Audit, "agent."+action, cmp.Or(name, "all"), nil)
}

// IsPaused reports whether the agent is paused or quarantined.
func IsPaused(q store.Querier, agent string) (bool, error) {
	held, err := workflow.LoadPauses(q)
	return held.Covers(agent), err
}

// LiftQuarantine lets an agent work again. It is refused anywhere but on the admin page.
func (c *Control) LiftQuarantine(tx *store.Tx, by Actor, agent string) error {
	if err := by.MustBeApprover("lift a quarantine"); err != nil {
		return err
	}
	tx.Wake(taskboard.Topic)
	tx.Wake(taskboard.ClerkTopic)
	return guard.Lift(tx, by.Audit, agent)
}
