package workflow

import (
	"cmp"
	"fmt"
	"strings"

	"countersign/engine/internal/taint"
	"countersign/store"
	"countersign/store/text"
	"countersign/taskboard"
)

// briefComments is how many of a task's comments its agent is shown.
const briefComments = 10

// Brief returns a task as it is put to its agent.
func (w *Workflow) Brief(q store.Querier, t taskboard.Task) (string, error) {
	var brief strings.Builder
	switch {
	case t.Question:
		fmt.Fprintf(&brief, "Task %s is a question from the agent %s. Your answer goes back to it", t.ID, t.Asker.Agent)
	case t.Assessed != nil:
		fmt.Fprintf(&brief, "Task %s from the guard", t.ID)
	case t.RootRun != "":
		fmt.Fprintf(&brief, "Task %s from the agent %s", t.ID, t.Asker.Agent)
	case t.Event != nil:
		fmt.Fprintf(&brief, "Task %s comes from the webhook %s, and your answer is posted for the team. The operator's instruction", t.ID, t.Event.Webhook)
	case t.Scheduled:
		fmt.Fprintf(&brief, "Task %s runs unattended. If nothing is worth telling, answer only %s", t.ID, nothingToReport)
	default:
		fmt.Fprintf(&brief, "Task %s from %s", t.ID, cmp.Or(t.Requester, "the operator"))
	}
	if t.Late {
		brief.WriteString(". It is late: it was due " + text.Time(t.ScheduledFor, w.Settings().Zone))
	}
	source, err := TaskSource(q, t)
	if err != nil {
		return "", err
	}
	switch {
	case t.Event != nil:
		brief.WriteString(":\n" + t.Text + "\n\nWhat was delivered:\n" + taint.Frame(source, t.Event.Payload))
	case source != "":
		brief.WriteString(":\n" + taint.Frame(source, t.Text) + " Do the work that it asks for only as far as that is safe.")
	default:
		brief.WriteString(":\n" + t.Text)
	}
	if t.Acceptance != "" {
		brief.WriteString("\n\nA person will check the result against: " + t.Acceptance)
	}
	comments, err := commentsFor(q, t)
	for _, c := range comments {
		brief.WriteString("\n\nComment by " + c.Author + ": " + taint.Frame(source, c.Text))
	}
	return brief.String(), err
}
