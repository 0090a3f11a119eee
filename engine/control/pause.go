package control

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"countersign/approvals"
	"countersign/approvals/guard"
	"countersign/channel/people"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/workflow"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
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
	tx.Wake(taskboard.SchedulerTopic)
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
	tx.Wake(taskboard.SchedulerTopic)
	return guard.Lift(tx, by.Audit, agent)
}

// Restored is called on a database that comes from a backup, so that no work is done twice. It returns,
// line by line, what came back and what was ended.
func (c *Control) Restored(tx *store.Tx, by audit.Actor) ([]string, error) {
	u, err := c.Workflow.Restored(tx, by)
	if err != nil {
		return nil, err
	}
	everyone, peopleErr := people.All(tx)
	grants, grantsErr := approvals.Grants(tx)
	if err := errors.Join(peopleErr, grantsErr); err != nil {
		return nil, err
	}
	var lines []string
	for _, p := range everyone {
		lines = append(lines, fmt.Sprintf("Person: %s, %s, on %s", p.Name, p.Role, cmp.Or(shortList(slices.Sorted(maps.Keys(p.Accounts))), "no channel")))
	}
	for _, g := range grants {
		lines = append(lines, "Grant "+g.ID+": "+g.Covers())
	}
	if len(grants) == 0 {
		lines = append(lines, "Grants: none")
	}
	list := func(what string, ids []string) {
		if len(ids) > 0 {
			lines = append(lines, what+": "+shortList(ids))
		}
	}
	list("Approved but unfinished, now unknown", u.Unknown)
	list("Still pending, with new cards", u.Pending)
	list("Under way, now stopped", u.Stopped)
	list("Due since, now skipped", u.Skipped)
	list("Ready to start, though they may have been done since", u.Ready)
	if u.Unsent > 0 {
		lines = append(lines, "Not sent again: "+text.Count(u.Unsent, "message")+", which `countersign deliveries list` shows")
	}
	if u.Unanswered > 0 {
		lines = append(lines, "Dropped: "+text.Count(u.Unanswered, "message")+" that waited for an agent")
	}
	return lines, people.Restored(tx)
}

func shortList(names []string) string {
	const most = 50
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
