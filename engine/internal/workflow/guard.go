package workflow

import (
	"errors"
	"fmt"
	"strings"

	"countersign/approvals"
	"countersign/approvals/guard"
	"countersign/channel"
	"countersign/channel/markup"
	"countersign/channel/relay"
	"countersign/engine/agent"
	"countersign/engine/budget"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/taskboard"
)

const quarantineQuestion = "quarantine"

// LoadPauses returns the agents that may start nothing, as they are paused or quarantined.
func LoadPauses(q store.Querier) (journal.Pauses, error) {
	held, err := journal.LoadPauses(q)
	quarantines, quarantineErr := guard.Quarantines(q)
	for _, each := range quarantines {
		held.Agents = append(held.Agents, each.Agent)
	}
	return held, errors.Join(err, quarantineErr)
}

// Watch runs the detectors over what is new in the audit, and acts on their findings.
func (w *Workflow) Watch(tx *store.Tx) error {
	findings, err := guard.Scan(tx, func(agent string) (int64, error) {
		return budget.Usual(tx, budget.DayOf(tx.Now, w.Settings().Zone), agent)
	})
	if err != nil {
		return err
	}
	for _, finding := range findings {
		if err := w.actOn(tx, finding); err != nil {
			return err
		}
	}
	return nil
}

// actOn quarantines the agent of a high finding, and asks people about that of a low one.
func (w *Workflow) actOn(tx *store.Tx, finding guard.Finding) error {
	var evidence []string
	for _, e := range finding.Evidence {
		evidence = append(evidence, fmt.Sprintf("audit row %d, %s: %s", e.Row, e.Run, e.Text))
	}
	summary := finding.Summary + " (finding " + finding.ID + ")"
	var card approvals.Proposal
	var err error
	if finding.Level == guard.High {
		err = w.quarantine(tx, audit.System("guard"), finding.Agent, summary, evidence)
	} else if card, err = w.AskToQuarantine(tx, "the guard", finding.Agent, summary+".\n\nEvidence:\n"+strings.Join(evidence, "\n")); refusal.Is(err) {
		err = nil // too many cards are open, but the finding is on record
	}
	if err != nil || w.Hooks.Assessor == nil {
		return err
	}
	return w.Hooks.Assessor.AssessFinding(tx, w, finding, card.ID, evidence)
}

// AskToQuarantine puts a card to the approvers whose approval quarantines the agent.
func (w *Workflow) AskToQuarantine(tx *store.Tx, from, agent, grounds string) (approvals.Proposal, error) {
	return w.Ask(tx, audit.System("guard"), Question{
		Kind: quarantineQuestion, From: from, Why: "the agent goes on unless you approve", Key: agent, Text: quarantineLead(agent) + grounds,
	})
}

// quarantineLead starts the text of a quarantine question. The grounds are stored only as the rest of that
// text, so this is also what is cut off to put the question again under the agent's new name.
func quarantineLead(agent string) string { return "Quarantine " + agent + "? " }

// quarantine holds an agent, stops its runs and tells people.
func (w *Workflow) quarantine(tx *store.Tx, by audit.Actor, agent, reason string, evidence []string) error {
	if imposed, err := guard.Impose(tx, by, agent, reason); err != nil || !imposed {
		return err
	}
	tx.Wake(Topic)
	text := channel.Text{relay.Lines(
		relay.Line(relay.Strong("🛑 "+agent+" is quarantined")), relay.Line(markup.Visible(reason)),
		relay.Line("Its runs are stopped, its proposals are frozen, and nothing starts. Only the admin page can lift this."))}
	inRoom, err := w.Outbox.NotifiesRoom(tx)
	if err != nil {
		return err
	}
	if len(evidence) > 0 && !inRoom { // it may quote a direct chat, and the admin page has it too
		text = append(text, channel.Code("", markup.Visible(strings.Join(evidence, "\n"))))
	}
	if err := w.Outbox.Notify(tx, relay.Outgoing{Kind: relay.Notice, Text: text}); err != nil {
		return err
	}
	open, err := journal.OpenRuns(tx)
	for _, r := range open {
		if err == nil && r.Agent == agent && r.Stop == "" {
			err = w.stopQuarantined(tx, by, r)
		}
	}
	return err
}

// stopQuarantined stops a run and fails its task, unless the task waits for something that will wake it.
func (w *Workflow) stopQuarantined(tx *store.Tx, by audit.Actor, open journal.OpenRun) error {
	reason := open.Agent + " was quarantined"
	if err := journal.TellToStop(tx, open.ID, reason); err != nil {
		return err
	}
	c, err := journal.GetConversation(tx, open.Conversation)
	if err == nil && c.With.Person != "" {
		run := journal.Run{ID: open.ID, Task: open.Task}
		err = w.Tell(tx, run, c, channel.Plain("🛑 The work on this was stopped, as "+reason+". The approvers have been told."))
	}
	if err != nil || open.Task == "" {
		return err
	}
	t, err := taskboard.Get(tx, open.Task)
	if err != nil {
		return err
	}
	if more, err := willWake(tx, t); err != nil || more {
		return err
	}
	return w.EndTask(tx, by, t.ID, taskboard.Failed, reason)
}

// StateOf returns "active", "draft", "paused" or "quarantined".
func StateOf(q store.Querier, a *agent.Agent) (string, error) {
	quarantined, guardErr := guard.IsQuarantined(q, a.ID)
	pauses, err := journal.LoadPauses(q)
	state := "active"
	switch {
	case quarantined:
		state = "quarantined"
	case a.Draft:
		state = "draft"
	case pauses.Covers(a.ID):
		state = "paused"
	}
	return state, errors.Join(guardErr, err)
}
