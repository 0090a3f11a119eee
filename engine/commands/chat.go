package commands

import (
	"cmp"
	"slices"
	"time"

	"countersign/approvals"
	"countersign/approvals/guard"
	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/agent"
	"countersign/engine/control"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
)

func (r *Request) agent() (channel.Text, error) {
	if r.Args == "" {
		a, err := r.chatAgent()
		if err != nil {
			return nil, err
		}
		return Say(relay.Strong(a.ID), " answers you here. ", relay.Command("agent NAME"), " changes that."), nil
	}
	a, err := r.Agents().For(r.From.Name, r.Args)
	if err != nil {
		return nil, err
	}
	if err := journal.SetChatAgent(r.Tx, r.Address(), a.ID); err != nil {
		return nil, err
	}
	return Say(relay.Strong(a.ID), " now answers you here."), audit.Append(r.Tx, r.By.Audit, "chat.agent", a.ID, audit.Detail{"chat": r.Address().String()})
}

func (r *Request) startOver() (channel.Text, error) {
	if err := journal.CloseAt(r.Tx, r.Address()); err != nil {
		return nil, err
	}
	return Say("Your next message starts a fresh conversation."), audit.Append(r.Tx, r.By.Audit, "chat.new", r.Address().String(), nil)
}

func (r *Request) stop() (channel.Text, error) {
	calls, err := r.stopManual()
	if err != nil {
		return nil, err
	}
	runs, messages, err := r.Workflow.StopAt(r.Tx, r.By.Audit, r.Address())
	switch {
	case runs == 0 && messages == 0 && len(calls) > 0:
		return calls, err
	case runs == 0 && messages == 0:
		return Say("Nothing is running for you here. ", relay.Command("cancel ID"), " ends a task that waits."), err
	case messages == 0:
		return append(calls, relay.Line("Stopped ", text.Count(runs, "run"), ".")), err
	}
	return append(calls, relay.Line("Stopped ", text.Count(runs, "run"), " and dropped ", text.Count(messages, "waiting message"), ".")), err
}

// stopManual withdraws the person's own calls at this place, and says what became of each.
func (r *Request) stopManual() (channel.Text, error) {
	calls, err := r.Workflow.StopManual(r.Tx, r.By.Audit, r.Address())
	var content channel.Text
	for _, p := range calls {
		standing := " stays open, as you asked for it in another chat too; stop it there."
		switch p.State {
		case approvals.Withdrawn:
			standing = " is withdrawn, and will not run."
		case approvals.Running:
			standing = " has started, and cannot be called back. The outcome will come here."
		}
		content = append(content, relay.Line(relay.Strong(p.ID), standing))
	}
	return content, err
}

// clockSlack allows for a messenger that gives whole seconds, by a clock of its own.
const clockSlack = 5 * time.Second

func (r *Request) chatAgent() (*agent.Agent, error) {
	chosen, err := journal.ChatAgent(r.Tx, r.Address())
	if err != nil {
		return nil, err
	}
	registry := r.Agents()
	if id := cmp.Or(chosen, registry.Default); id != "" {
		return registry.For(r.From.Name, id)
	}
	if len(registry.Agents) == 0 {
		return nil, refusal.Errorf("there is no agent yet; the operator can add a folder under agents/")
	}
	return nil, refusal.Errorf("no agent is chosen here; choose one with the command agent NAME (%s)", text.Suggest("", registry.IDs()))
}

// takeMessage takes a message as the answer to an open question, or else gives it to the chat's
// agent. It returns a reply if the person would otherwise wait in vain.
func (r *Request) takeMessage() (channel.Text, error) {
	question, err := questionAnswered(r.Tx, r.Incoming)
	if err != nil {
		return nil, err
	}
	if question == "" {
		return r.queue()
	}
	t, err := r.Control.Done(r.Tx, r.By, question, r.Text)
	if err != nil || t.InChat(r.Address()) {
		return nil, err
	}
	return channel.Plain("Passed on as your answer to " + t.ID + "."), nil
}

// questionAnswered returns the question whose card the message replies to, or else the
// only one that was asked in this very conversation.
func questionAnswered(q store.Querier, in relay.Incoming) (string, error) {
	if in.Forwarded || len(in.Files) > 0 {
		return "", nil
	}
	for _, messageID := range []string{in.ReplyTo, in.Place.Thread} {
		if messageID == "" {
			continue
		}
		card, found, err := relay.CopyAt(q, in.Address(), messageID)
		if err != nil {
			return "", err
		}
		// The card may be about something other than a task.
		if t, err := taskboard.Get(q, card.Subject); found && err == nil && t.Question && t.Status == taskboard.InProgress {
			return t.ID, nil
		}
	}
	open, err := taskboard.OpenQuestions(q, in.Address())
	if err != nil || len(open) != 1 {
		return "", err
	}
	// What was written before the question arrived is no answer to it.
	copies, err := relay.Copies(q, open[0].ID)
	shownBefore := slices.ContainsFunc(copies, func(c relay.Copy) bool {
		return !c.ShownAt.IsZero() && (in.SentAt.IsZero() || !in.SentAt.Before(c.ShownAt.Add(-clockSlack)))
	})
	if err != nil || !shownBefore {
		return "", err
	}
	return open[0].ID, nil
}

func (r *Request) queue() (channel.Text, error) {
	a, err := r.chatAgent()
	if err != nil {
		return nil, err
	}
	submitted, err := r.Control.Submit(r.Tx, r.By, control.Work{Message: &control.Message{Agent: a.ID, Incoming: r.Incoming}, Files: r.Files})
	if err != nil || submitted.Ahead > 0 {
		return nil, err
	}
	if quarantined, err := guard.IsQuarantined(r.Tx, a.ID); err != nil || quarantined {
		return channel.Plain(a.ID + " is quarantined. Your messages wait until that is lifted on the admin page."), err
	}
	if paused, err := control.IsPaused(r.Tx, a.ID); err != nil || paused {
		return Say(a.ID, " is paused. Your messages wait until an approver sends ", relay.Command("resume"), "."), err
	}
	return nil, nil
}
