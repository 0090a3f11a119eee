package skill

import (
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/taskboard"
)

// LearntIn returns the run whose result a person accepted. For a task that has not passed
// its acceptance, it returns a [refusal.Error].
func LearntIn(q store.Querier, t taskboard.Task) (journal.Run, error) {
	runs, err := journal.LatestRuns(q, t.ID, 1)
	switch {
	case err != nil:
		return journal.Run{}, err
	case t.Acceptance == "":
		err = refusal.Errorf("task %s has no acceptance, and a skill comes only from a task that has passed one", t.ID)
	case t.Status != taskboard.Done || t.Scheduled && t.Result == "": // a run with nothing to report is not reviewed
		err = refusal.Errorf("task %s has not been accepted, and a skill comes only from one that has", t.ID)
	case len(runs) == 0:
		err = refusal.Errorf("task %s was not done by a single agent, so there is no run to learn from", t.ID)
	}
	if err != nil {
		return journal.Run{}, err
	}
	return runs[0], nil
}
