package engine

import (
	"countersign/engine/agent"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/workflow"
	"countersign/store"
)

// notEntitled says why the person behind some work may not have the agent do it, or returns "".
func notEntitled(q store.Querier, a *agent.Agent, c journal.Conversation, task string) (string, error) {
	if !a.Serves(c.With.Person) {
		return c.With.Person + ", who asked for it, may no longer use " + a.ID, nil
	}
	return workflow.RequesterRemoved(q, c, task)
}

// unlessRemoved ends a run whose requester has lost the right to it.
func (r *runner) unlessRemoved(q store.Querier) error {
	why, err := notEntitled(q, r.agent, r.conversation, r.run.Task)
	if err != nil || why == "" {
		return err
	}
	return &ending{state: journal.Failed, cause: why}
}
