package control

import (
	"cmp"
	"errors"
	"slices"

	"countersign/approvals/guard"
	"countersign/channel/relay"
	"countersign/engine/internal/flow"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/audit"
	"countersign/taskboard"
)

// Pause holds all work of the named agent, or without a name of all. A step that is
// under way finishes; nothing further starts, approved calls included.
func (c *Control) Pause(tx *store.Tx, by Actor, name string) error {
	return c.changePauses(tx, by, name, "paused", func(p journal.Pauses, id string) journal.Pauses { return append(p, id) })
}

// Resume ends the named agent's pause, or without a name every pause.
func (c *Control) Resume(tx *store.Tx, by Actor, name string) error {
	return c.changePauses(tx, by, name, "resumed", func(p journal.Pauses, id string) journal.Pauses {
		if id == "" {
			return nil
		}
		if slices.Contains(p, "") {
			p = c.Roster().IDs()
		}
		return slices.DeleteFunc(p, func(other string) bool { return other == id })
	})
}

func (c *Control) changePauses(tx *store.Tx, by Actor, name, action string, change func(journal.Pauses, string) journal.Pauses) error {
	if err := by.mustBeApprover("pause and resume"); err != nil {
		return err
	}
	if name != "" {
		a, err := c.Roster().Named(name)
		if err != nil {
			return err
		}
		name = a.ID
	}
	pauses, err := journal.LoadPauses(tx)
	if err != nil {
		return err
	}
	tx.Wake(taskboard.Topic)
	tx.Wake(taskboard.ClerkTopic)
	return errors.Join(journal.SavePauses(tx, change(pauses, name)), audit.Append(tx, by.Stamp, "agent."+action, cmp.Or(name, "all"), nil))
}

// Held reports whether the agent is paused or quarantined.
func Held(q store.Querier, agent string) (bool, error) {
	held, err := flow.Holds(q)
	return held.Covers(agent), err
}

// LiftQuarantine lets an agent work again. It is refused anywhere but on the admin page.
func (c *Control) LiftQuarantine(tx *store.Tx, by Actor, agent string) error {
	if err := by.mustBeApprover("lift a quarantine"); err != nil {
		return err
	}
	tx.Wake(taskboard.Topic)
	tx.Wake(taskboard.ClerkTopic)
	return guard.Lift(tx, by.Stamp, agent)
}

// Stop stops the person's runs at a place, and drops their messages that wait there.
func (c *Control) Stop(tx *store.Tx, by Actor, at relay.Address) (runs, messages int, err error) {
	return c.flow.StopAt(tx, by.Stamp, at)
}
