package commands

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"countersign/approvals/guard"
	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/agent"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/workflow"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
)

const (
	// maxQueuedMessages is per conversation.
	maxQueuedMessages = 500
	occasionLength    = 100
	// clockSlack allows for a messenger that gives whole seconds, by a clock of its own.
	clockSlack = 5 * time.Second
)

// chatAgent returns the agent that answers the person in this chat.
func (r *request) chatAgent() (*agent.Agent, error) {
	chosen, err := journal.ChatAgent(r.tx, r.Address())
	if err != nil {
		return nil, err
	}
	registry := r.control.Agents()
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
func (r *request) takeMessage() (channel.Text, error) {
	question, err := questionAnswered(r.tx, r.Incoming)
	if err != nil {
		return nil, err
	}
	if question == "" {
		return r.queue()
	}
	t, err := r.control.Done(r.tx, r.by, question, r.Text)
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

func (r *request) queue() (channel.Text, error) {
	tx, in := r.tx, r.Incoming
	a, err := r.chatAgent()
	if err != nil {
		return nil, err
	}
	conversation, err := journal.Open(tx, a.ID, in.Address(), "")
	if err != nil {
		return nil, err
	}
	queued, err := journal.CountQueued(tx, conversation.ID)
	if err != nil {
		return nil, err
	}
	if queued >= maxQueuedMessages {
		return nil, refusal.Errorf("%s has %d of your messages waiting, so this one was not taken; send it again later, or use stop", a.ID, queued)
	}
	text, source, occasion := in.Text, "", text.Line(in.Text, occasionLength)
	if in.Forwarded {
		// The occasion is repeated to the model, outside any frame.
		source, occasion = "a forwarded message", "a forwarded message"
		text = "The person forwarded this, which someone else wrote:\n" + taint.Frame(source, text)
	} else if err := taint.Remember(tx, conversation.ID, text, true); err != nil {
		return nil, err
	}
	var reply channel.Text
	pauses, err := journal.LoadPauses(tx)
	quarantined, guardErr := guard.IsQuarantined(tx, a.ID)
	switch {
	case queued > 0:
	case quarantined:
		reply = channel.Plain(a.ID + " is quarantined. Your messages wait until that is lifted on the admin page.")
	case pauses.Covers(a.ID):
		reply = channel.Text{relay.Line(a.ID, " is paused. Your messages wait until an approver sends ", relay.Command("resume"), ".")}
	}
	if !in.More {
		tx.Wake(workflow.Topic)
	}
	return reply, errors.Join(err, guardErr, journal.Queue(tx, journal.Input{
		Conversation: conversation.ID, Text: text, Source: source, Trigger: occasion, Files: in.Files, CreatedAt: in.SentAt,
	}))
}
