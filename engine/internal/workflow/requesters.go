package workflow

import (
	"slices"

	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/taskboard"
)

// requestersOf returns everyone who gave or started a task, or any task from which it came.
func requestersOf(q store.Querier, task string) (names []string, err error) {
	// A task's parent and asker are older than the task, so this ends.
	for task != "" {
		t, err := taskboard.Get(q, task)
		if refusal.Is(err) { // retention has deleted it
			break
		}
		if err != nil {
			return nil, err
		}
		for _, name := range append(t.StartedBy, t.Requester) {
			if name != "" && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
		if task, err = cameFrom(q, t); err != nil {
			return nil, err
		}
	}
	return names, nil
}

// cameFrom returns a task's parent. A task that an agent has scheduled has none, and comes from that agent's own task, if any.
func cameFrom(q store.Querier, t taskboard.Task) (string, error) {
	if t.Parent != "" || t.Asker.Run == "" {
		return t.Parent, nil
	}
	r, err := journal.GetRun(q, t.Asker.Run)
	if refusal.Is(err) {
		return "", nil
	}
	return r.Task, err
}
