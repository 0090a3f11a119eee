package commands

import (
	"cmp"
	"slices"
	"time"

	"countersign/approvals/guard"
	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/agent"
	"countersign/engine/control"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
)

// clockSlack allows for a messenger that gives whole seconds, by a clock of its own.
const clockSlack = 5 * time.Second

// chatAgent returns the agent that answers the person in this chat.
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
	if err != nil || !slices.ContainsFunc(copies, func(c relay.Copy) bool {
		return !c.ShownAt.IsZero() && (in.SentAt.IsZero() || !in.SentAt.Before(c.ShownAt.Add(-clockSlack)))
	}) {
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
