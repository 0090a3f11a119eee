package workflow

import (
	"slices"

	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/taskboard"
)

// requestersOfRun returns the requesters of a run's task, and of all tasks that agents have made for the same
// request, as the results of those reach the agents that made them.
func requestersOfRun(q store.Querier, r journal.Run) ([]string, error) {
	made, err := taskboard.MadeUnder(q, r.Root)
	if err != nil {
		return nil, err
	}
	return requestersOf(q, r.Task, made...)
}

// requestersOf returns everyone who gave, started or steered a task, a task above it, or one of the other tasks.
func requestersOf(q store.Querier, task string, tasks ...taskboard.Task) (names []string, err error) {
	// A parent is older than its child, so this ends.
	for task != "" {
		t, err := taskboard.Get(q, task)
		if refusal.Is(err) { // retention has deleted it
			break
		}
		if err != nil {
			return nil, err
		}
		tasks, task = append(tasks, t), t.Parent
	}
	for _, t := range tasks {
		names = append(append(names, t.Requester), t.AlsoAsked...)
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" }), nil
}

// addRequesters gives a task that an agent's run schedules or changes the requesters of that run's own work. It has no
// parent in which to look them up later, and may outlive that work.
func addRequesters(q store.Querier, t *taskboard.Task, run string) error {
	if run == "" {
		return nil
	}
	r, err := journal.GetRun(q, run)
	if err != nil {
		return err
	}
	names, err := requestersOfRun(q, r)
	names = slices.Compact(slices.Sorted(slices.Values(append(names, t.AlsoAsked...))))
	t.AlsoAsked = slices.DeleteFunc(names, func(name string) bool { return name == t.Requester })
	return err
}
