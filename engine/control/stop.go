package control

import (
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/refusal"
)

// Stop stops a run or cancels a task, for whoever asked for it or an approver. It returns the work.
func (c *Control) Stop(tx *store.Tx, by Actor, id string) (NamedWork, error) {
	w, err := FindWork(tx, id)
	switch {
	case err != nil:
		return w, err
	case proposalID.MatchString(w.ID):
		return w, refusal.Errorf("%s is a call; reject it on its card, or use kill if it is a runbook that is running", w.ID)
	case !runID.MatchString(w.ID):
		_, err := c.Cancel(tx, by, w.ID)
		return w, err
	case w.Requester != by.Person.Name && !by.IsApprover():
		return w, by.MustBeApprover("stop someone else's run")
	}
	run, err := journal.GetRun(tx, w.ID)
	if err != nil {
		return w, err
	}
	if run.State != journal.Running || run.Stop != "" {
		return w, refusal.Errorf("run %s has ended already", run.ID)
	}
	if err := c.Workflow.StopRun(tx, by.Audit, run, "stopped by "+by.Name()); err != nil || w.Requester == by.Person.Name {
		return w, err
	}
	return w, c.Workflow.TellStopped(tx, run, by.Name())
}
