package taskboard

import (
	"slices"

	"countersign/store"
)

// AddAsker notes in t that a person has set the task going or steered it. For a recurring task that is not
// stored, so it holds only for a run that is spawned from t, and not for all that are to come.
func AddAsker(tx *store.Tx, t *Task, person string) error {
	if person == "" || person == t.Requester || slices.Contains(t.AlsoAsked, person) {
		return nil
	}
	t.AlsoAsked = append(t.AlsoAsked, person)
	if t.Kind == Recurring {
		return nil
	}
	return tx.Exec(`UPDATE tasks SET origin = json_set(origin, '$.also_asked', json(?)) WHERE id = ?`, store.JSON(t.AlsoAsked), t.ID)
}
