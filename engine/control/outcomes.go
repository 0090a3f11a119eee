package control

import (
	"strings"

	"countersign/approvals"
	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/workflow"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
)

// longestFinding is in characters. A longer one is refused, so that none of it is lost.
const longestFinding = 2000

// Dismiss ends the warning about something that failed or is unknown, on the word of an
// approver who has looked into it. The id is that of a proposal, of a run whose call needed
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

// UncheckedCalls returns the newest of them.
func UncheckedCalls(q store.Querier, limit int) ([]UncheckedCall, error) {
	return journal.UncheckedCalls(q, limit)
}

// An Output is all that a call printed.
type Output = journal.Output

// Outputs returns those that are kept for a proposal or a run. There being none is a [refusal.Error].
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
