package taskboard

import "countersign/store"

// WorkOf returns the id of the piece of work that a task belongs to, whose messages share a thread. That
// is the topmost task above it, but each run of a schedule stands alone, and a schedule itself has none.
func WorkOf(q store.Querier, t Task) (work string, err error) {
	// A parent is older than its child, so this ends.
	for t.Parent != "" && (!t.Scheduled || t.Part) {
		if t, err = Get(q, t.Parent); err != nil {
			return "", err
		}
	}
	if t.Kind == Recurring || t.Kind == "" { // the latter stands for a chat
		return "", nil
	}
	return t.ID, nil
}

// OpenQuestionsOf returns the questions of a piece of work that wait for a person.
func OpenQuestionsOf(q store.Querier, work string) (questions []Task, err error) {
	related, err := store.All(q, (*Task).fields, selectTasks+`INDEXED BY tasks_open_by_root
		WHERE root = (SELECT root FROM tasks WHERE id = ?) AND finished_at = 0 AND kind = 'person' AND origin ->> 'question'`, work)
	for _, t := range related {
		its, err := WorkOf(q, t)
		if err != nil {
			return nil, err
		}
		if its == work {
			questions = append(questions, t)
		}
	}
	return questions, err
}
