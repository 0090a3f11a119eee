package results

import (
	"cmp"
	"fmt"
	"strings"

	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
)

var options = []string{"Yes", "No", "Cannot tell"}

// ask puts a claim to the person for whom it was made, or else to whoever reads its report. The task
// names no asking agent, which could otherwise cancel it, and no confidence, which would sway the answer.
func (w *worker) ask(tx *store.Tx, c Claim, why string) error {
	person, at, exist, err := w.readers(tx, c)
	if err != nil {
		return err
	}
	if !exist {
		return resolve(tx, resolver, c, Void, "It comes from a direct chat that no longer exists, so nobody could be asked")
	}
	assignee := taskboard.Anyone
	if person != "" {
		assignee = "@" + person
	}
	zone := w.Settings().Zone
	spec := taskboard.Spec{
		Title: "Did claim " + c.ID + " of " + c.Agent + " come true?", Assignees: []string{assignee}, ReportTo: at, Options: options,
		Text: strings.TrimSpace(fmt.Sprintf("%s\nMade %s, due %s.\n%s", c.Says(), text.Time(c.MadeAt, zone), text.Time(c.DueAt, zone), why)),
	}
	// With a conversation of its own, it takes no message for an answer that is not a reply to it.
	origin := taskboard.Origin{Requester: person, Question: true, ConversationKey: taskboard.OwnConversationKey}
	source := c.Source
	if c.Price != nil { // the cause may quote the provider
		source = cmp.Or(source, "a provider of prices")
	}
	t, err := w.Workflow.Delegate(tx, resolver, taskboard.Task{Spec: spec, Origin: origin}, source)
	if err != nil {
		return err
	}
	if err := tx.Exec(`UPDATE claims SET question = ?, check_at = 0 WHERE number = ?`, t.ID, c.Number); err != nil {
		return err
	}
	return audit.Append(tx, resolver, "claim.asked", c.ID, audit.Detail{"task": t.ID, "assignee": assignee})
}

// takeAnswer resolves a claim whose question has ended, or asks again.
func (w *worker) takeAnswer(tx *store.Tx, c Claim) error {
	t, err := taskboard.Get(tx, c.Question)
	if refusal.Is(err) { // retention has deleted it
		return w.ask(tx, c, "")
	}
	if err != nil {
		return err
	}
	if !t.Status.Ended() { // it has been reopened
		return tx.Exec(`UPDATE claims SET check_at = 0 WHERE number = ?`, c.Number)
	}
	if t.Status == taskboard.Done {
		if outcome := outcomeOf(t.Result); outcome != "" {
			return resolve(tx, resolver, c, outcome, "The answer to "+t.ID+" was: "+text.Line(t.Result, 300))
		}
		return w.ask(tx, c, "The last answer was neither yes nor no, so here is the question again.")
	}
	// A question ends with the person who was to answer it, and a shared claim then goes to the others.
	person, _, exist, err := w.readers(tx, c)
	switch {
	case err != nil:
		return err
	case exist && person != t.Requester:
		return w.ask(tx, c, "")
	}
	return resolve(tx, resolver, c, Void, "Its question "+t.ID+" was "+string(t.Status))
}

var endOfClause = text.Pattern(`[,.!:;](\s|$)|\s[-–(]|[\n—]`)

// outcomeOf reads an answer's first clause, so "No, it slipped" is one and "No idea" is none. It returns "" in doubt.
func outcomeOf(answer string) Outcome {
	switch strings.ToLower(strings.TrimSpace(endOfClause().Split(answer+" ", 2)[0])) {
	case "yes", "y", "true", "1":
		return True
	case "no", "n", "false", "2":
		return False
	case "cannot tell", "can't tell", "can’t tell", "void", "3":
		return Void
	}
	return ""
}
