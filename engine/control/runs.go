package control

import (
	"strings"

	"countersign/approvals"
	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/workflow"
	"countersign/engine/model"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
)

// A Run is an agent's work from one input to its answer, with the tokens and money that it used.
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

// longestFinding is in characters. A longer one is refused, so that none of it is lost.
const longestFinding = 2000

// Dismiss ends the warning about something that failed or is unknown, after an
// approver has looked into it. The id is that of a proposal, of a run whose call needed
// no card, or of a delivery. It returns a sentence that says what was done.
func (c *Control) Dismiss(tx *store.Tx, by Actor, id, whatHappened string) (string, error) {
	if err := by.MustBeApprover("dismiss a warning"); err != nil {
		return "", err
	}
	finding := "checked by " + by.Name()
	if whatHappened = strings.TrimSpace(whatHappened); whatHappened != "" {
		finding += ": " + whatHappened
	}
	if len([]rune(whatHappened)) > longestFinding {
		return "", refusal.Errorf("nothing changed: say what happened in %d characters at most", longestFinding)
	}
	switch id = strings.ToLower(id); {
	case strings.HasPrefix(id, "d"):
		return "Dismissed " + id + ".", relay.Dismiss(tx, by.Audit, id)
	case strings.HasPrefix(id, "r"):
		return dismissCalls(tx, by, id, finding)
	}
	p, err := c.Workflow.Approvals.Dismiss(tx, by.Audit, id, finding)
	return "Recorded that " + p.ID + " was checked. Its warning has ended.", err
}

func dismissCalls(tx *store.Tx, by Actor, id, finding string) (string, error) {
	run, err := journal.GetRun(tx, id)
	if err != nil {
		return "", err
	}
	dismissed, err := journal.DismissCalls(tx, run, finding)
	if err != nil {
		return "", err
	}
	if !dismissed {
		return "", refusal.Errorf("nothing changed: %s has no call of unknown outcome that is still to be checked", run.ID)
	}
	return "Recorded that " + run.ID + " was checked. Its warning has ended.", audit.Append(tx, by.Audit, "call.dismissed", run.ID, audit.Detail{"finding": finding})
}

// UncheckedCall is a call that needed no card, and whose unknown outcome nobody has dismissed.
type UncheckedCall = journal.UncheckedCall

// UncheckedCalls returns the newest calls that are still to be checked.
func UncheckedCalls(q store.Querier, limit int) ([]UncheckedCall, error) {
	return journal.UncheckedCalls(q, limit)
}

// An Output is all that a call printed.
type Output = journal.Output

// Outputs returns the outputs that are kept for a proposal or a run. If there is none, it returns a [refusal.Error].
func Outputs(q store.Querier, id string) ([]Output, error) {
	outputs, err := journal.Outputs(q, id)
	if err != nil || len(outputs) > 0 {
		return outputs, err
	}
	return nil, refusal.Errorf("no output is kept for %q; give the id of a proposal or a run whose call failed, or printed more than was shown", text.Line(id, 40))
}

// MayRead reports whether a proposal may be described to the actor in a chat. What comes from
// a direct chat is for its person and the approvers, and never for a room.
func (a Actor) MayRead(q store.Querier, p approvals.Proposal, direct bool) (bool, error) {
	owner, err := workflow.OwnerOf(q, p)
	return err == nil && (owner == "" || direct && (owner == a.Person.Name || a.IsApprover())), err
}
