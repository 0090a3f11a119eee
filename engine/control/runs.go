package control

import (
	"fmt"

	"countersign/engine/internal/journal"
	"countersign/engine/model"
	"countersign/store"
	"countersign/store/words"
)

// A Run is one stretch of an agent's work, and its receipt.
type Run = journal.Run

// A RunReport is a run and its tool calls.
type RunReport struct {
	Run
	Calls []journal.Call `json:"calls"`
}

// Runs returns the newest runs.
func Runs(q store.Querier, limit int) ([]Run, error) { return journal.LatestRuns(q, "", limit) }

// ReportOnRun returns a run's report.
func ReportOnRun(q store.Querier, id string) (r RunReport, err error) {
	if r.Run, err = journal.GetRun(q, id); err != nil {
		return r, err
	}
	r.Calls, err = journal.Calls(q, r.Run)
	return r, err
}

// Receipt says in one line what a run has used.
func Receipt(r Run) string {
	return fmt.Sprintf("%s, %s, %d prompt tokens (%d cached), %d completion tokens, %s",
		words.Count(r.Steps, "model call"), words.Count(r.ToolCalls, "tool call"), r.PromptTokens, r.CachedTokens, r.CompletionTokens, Cost(r))
}

// Cost writes what a run has cost. An unknown cost is never shown as zero.
func Cost(r Run) string {
	dollars := fmt.Sprintf("$%.4f", float64(r.CostNano)/1e9)
	switch {
	case r.CostKnown:
		return dollars
	case r.CostNano > 0:
		return "about " + dollars
	}
	return "cost unknown"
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
