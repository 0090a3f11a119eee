package taskboard

import (
	"fmt"
	"strings"
	"time"

	"countersign/store"
	"countersign/store/audit"
)

// fanOut makes a claimed collector's parts, one for each assignee, with equal shares of its budget.
func fanOut(tx *store.Tx, by audit.Actor, t Task) error {
	for _, assignee := range t.Assignees {
		part := Task{Spec: t.Spec, Origin: t.Origin, Parent: t.ID, RootRun: t.RootRun, ScheduledFor: t.ScheduledFor, Late: t.Late}
		part.Assignees, part.BudgetNano = []string{assignee}, t.BudgetNano/int64(len(t.Assignees))
		part.At, part.BlockedBy, part.WaitFor, part.Acceptance = time.Time{}, nil, "", ""
		part.dropCalendar()
		part.Part, part.Asker.Conversation = true, 0
		if part.ConversationKey == "" {
			part.ConversationKey = OwnConversationKey
		}
		part, err := Create(tx, by, part)
		if err != nil {
			return err
		}
		if err := Await(tx, t.ID, part.ID); err != nil {
			return err
		}
	}
	return nil
}

// rejoin makes a collector wait again for a part that had ended. It reports false if the
// task is not a part, or if its collector has finished.
func rejoin(tx *store.Tx, t Task) (bool, error) {
	if !t.Part {
		return false, nil
	}
	collecting, err := store.Value[bool](tx, `SELECT EXISTS (SELECT 1 FROM tasks WHERE id = ? AND status = 'in_progress')`, t.Parent)
	if err != nil || !collecting {
		return false, err
	}
	return true, Await(tx, t.Parent, t.ID)
}

// A Tally is how a collector's parts stand.
type Tally struct {
	Parts []Task
	// Status is Done once the rule is met, Failed once it cannot be, and InProgress until then.
	Status Status
	// Reason says why the rule cannot be met.
	Reason string
}

// TallyOf returns a collector's tally.
func TallyOf(q store.Querier, t Task) (Tally, error) {
	parts, err := store.All(q, (*Task).fields, selectTasks+`WHERE parent = ? AND parent != '' AND origin ->> 'part' ORDER BY number`, t.ID)
	tally := Tally{Parts: parts, Status: InProgress}
	var done int
	var lost []string
	for _, p := range parts {
		switch p.Status {
		case Done:
			done++
		case Failed, Canceled:
			lost = append(lost, p.Assignee+" ("+string(p.Status)+")")
		}
	}
	switch needed := t.WaitFor.needed(len(parts)); {
	case done >= needed:
		tally.Status = Done
	case len(parts)-len(lost) < needed:
		tally.Status = Failed
		tally.Reason = fmt.Sprintf("it needs %d of its %d parts, which can no longer be met without %s", needed, len(parts), strings.Join(lost, ", "))
	}
	return tally, err
}
