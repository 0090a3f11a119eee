package taskboard

import (
	"cmp"
	"slices"
	"strings"

	"countersign/store"
)

// MadeAlready returns a task with the same work that t's agent has made: in the same run, unless it is canceled, or
// earlier in the same request, if the agent still waits for it. Titles and budgets do not count.
func MadeAlready(tx *store.Tx, t Task) (Task, bool, error) {
	made, err := store.All(tx, (*Task).fields, selectTasks+`WHERE parent = ?1 AND number IN (
		SELECT number FROM tasks WHERE origin ->> '$.asked_by.run' = ?2 AND status != 'canceled'
		UNION SELECT number FROM tasks WHERE root_run = ?3 AND root_run != '' AND finished_at = 0 AND origin ->> '$.asked_by.conversation' = ?4)
		ORDER BY number`, t.Parent, t.Asker.Run, t.RootRun, t.Asker.Conversation)
	if err != nil {
		return Task{}, false, err
	}
	t.Text = tx.Scrub(t.Text)
	for _, earlier := range made {
		if !earlier.Part && sameWork(earlier, t) {
			return earlier, true, nil
		}
	}
	return Task{}, false, nil
}

func sameWork(a, b Task) bool {
	sameSet := func(a, b []string) bool {
		return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
	}
	return strings.TrimSpace(a.Text) == strings.TrimSpace(b.Text) && sameSet(a.Assignees, b.Assignees) && sameSet(a.BlockedBy, b.BlockedBy) &&
		a.Schedule == b.Schedule && a.At.Equal(b.At) && cmp.Or(a.WaitFor, All) == cmp.Or(b.WaitFor, All) &&
		a.Question == b.Question && a.Trial == b.Trial
}
