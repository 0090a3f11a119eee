package control

import (
	"countersign/engine/internal/journal"
	"countersign/engine/model"
	"countersign/store"
)

// A Run is one stretch of an agent's work, and its receipt.
type Run = journal.Run

// A RunReport is a run and its tool calls.
type RunReport struct {
	Run
	Calls []journal.CallRecord `json:"calls"`
	// HasOutput means that [Outputs] has what some of its calls printed.
	HasOutput bool `json:"has_output,omitempty"`
}

// Runs returns the newest runs.
func Runs(q store.Querier, limit int) ([]Run, error) { return journal.LatestRuns(q, "", limit) }

// ReportOnRun returns a run's report.
func ReportOnRun(q store.Querier, id string) (r RunReport, err error) {
	if r.Run, err = journal.GetRun(q, id); err != nil {
		return r, err
	}
	if r.HasOutput, err = journal.HasOutputs(q, r.ID); err != nil {
		return r, err
	}
	r.Calls, err = journal.Calls(q, r.Run)
	return r, err
}

// RunsBefore returns the runs whose Number is below before, newest first.
func RunsBefore(q store.Querier, before int64, limit int) ([]Run, error) {
	return journal.RunsBefore(q, before, limit)
}

// Journal returns a run's messages.
func Journal(q store.Querier, r Run) ([]model.Message, error) {
	entries, err := journal.History(q, r.Conversation, r.Number, r.Number)
	messages := make([]model.Message, len(entries))
	for i, e := range entries {
		messages[i] = e.Message
	}
	return messages, err
}

// QueuedInputs returns how many messages and outcomes wait for a run.
func QueuedInputs(q store.Querier) (int, error) { return journal.CountInputs(q) }
