package control

import (
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/refusal"
)

// Stop stops a run or cancels a task, for whoever asked for it or an approver. The actor's own messages
// that wait for its run are dropped and counted, as they would start the work again.
func (c *Control) Stop(tx *store.Tx, by Actor, id string) (w NamedWork, dropped int, err error) {
	if w, err = FindWork(tx, id); err != nil {
		return w, 0, err
	}
	if proposalID.MatchString(w.ID) {
		return w, 0, refusal.Errorf("%s is a call; reject it on its card, or use kill if it is a runbook that is running", w.ID)
	}
	run, err := c.stop(tx, by, w)
	if err != nil || run.State != journal.Running || w.Requester != by.Person.Name {
		return w, 0, err
	}
	dropped, err = journal.DropMessages(tx, []int64{run.Conversation})
	return w, dropped, err
}

// stop returns the work's latest run, if it has one.
func (c *Control) stop(tx *store.Tx, by Actor, w NamedWork) (run journal.Run, err error) {
	if !runID.MatchString(w.ID) {
		if _, err := c.Cancel(tx, by, w.ID); err != nil {
			return run, err
		}
		runs, err := journal.LatestRuns(tx, w.ID, 1)
		if len(runs) > 0 {
			run = runs[0]
		}
		return run, err
	}
	if w.Requester != by.Person.Name && !by.IsApprover() {
		return run, by.MustBeApprover("stop someone else's run")
	}
	if run, err = journal.GetRun(tx, w.ID); err != nil {
		return run, err
	}
	if run.State != journal.Running || run.Stop != "" {
		return run, refusal.Errorf("run %s has ended already", run.ID)
	}
	if err := c.Workflow.StopRun(tx, by.Audit, run, "stopped by "+by.Name()); err != nil || w.Requester == by.Person.Name {
		return run, err
	}
	return run, c.Workflow.TellStopped(tx, run, by.Name())
}
