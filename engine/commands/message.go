package commands

import (
	"slices"
	"time"

	"countersign/approvals/guard"
	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/agent"
	"countersign/engine/control"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/taskboard"
)

// clockSlack allows for a messenger that gives whole seconds, by a clock of its own.
const clockSlack = 5 * time.Second

// takeMessage takes a message as the answer to an open question, or else gives it to the chat's
// agent. It returns a reply if the person would otherwise wait in vain.
func (r *Request) takeMessage() (channel.Text, error) {
	var err error
	if r.Text, err = relay.MaskCodes(r.Tx, r.Text); err != nil {
		return nil, err
	}
	question, err := questionAnswered(r.Tx, r.Incoming)
	if err != nil {
		return nil, err
	}
	if question == "" {
		return r.queue()
	}
	t, err := r.Control.Done(r.Tx, r.By, question, r.Text)
	if err != nil {
		return nil, err
	}
	_, reply, err := r.spreadStop("")
	if !t.InChat(r.Address()) && !t.InChat(r.room()) {
		reply = append(channel.Plain("Passed on as your answer to "+t.ID+"."), reply...)
	}
	return reply, err
}

// questionAnswered returns the question whose card the message replies to, or else the
// only one that was asked in this very conversation or thread.
func questionAnswered(q store.Querier, in relay.Incoming) (string, error) {
	if in.Forwarded || in.Edited || len(in.Files) > 0 {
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
	if err == nil && len(open) == 0 {
		open, err = questionsInThread(q, in)
	}
	if err != nil || len(open) != 1 {
		return "", err
	}
	// A reply to anything but what the asking agent has just said is about something else.
	for _, quote := range in.Quotes {
		post, ours, err := relay.PostAt(q, in.Channel, quote.Ref)
		if err != nil || !ours || post.Subject == "" || post.Subject != open[0].Asker.Run && post.Subject != open[0].Parent {
			return "", err
		}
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
	about, err := control.SubjectOf(r.Tx, r.By, r.Incoming)
	if err != nil {
		return nil, err
	}
	steered, err := r.taskSteered(about)
	if err != nil {
		return nil, err
	}
	if steered.ID != "" {
		return r.steer(steered)
	}
	if r.Place, err = r.placeOfOwnRun(about); err != nil {
		return nil, err
	}
	a, err := r.agentFor(about)
	if err != nil {
		return nil, err
	}
	others, reply, err := r.spreadStop(a.ID)
	if err != nil {
		return nil, err
	}
	ahead, err := r.Control.Tell(r.Tx, r.By, control.Message{Incoming: r.Incoming, Agent: a.ID, About: about, Unaware: others})
	if err != nil || ahead > 0 {
		return reply, err
	}
	held, err := r.holdNote(a)
	return append(reply, held...), err
}

// holdNote tells the person if their messages to the agent have to wait.
func (r *Request) holdNote(a *agent.Agent) (channel.Text, error) {
	if quarantined, err := guard.IsQuarantined(r.Tx, a.ID); err != nil || quarantined {
		return channel.Plain(a.ID + " is quarantined. Your messages wait until that is lifted on the admin page."), err
	}
	if paused, err := control.IsPaused(r.Tx, a.ID); err != nil || paused {
		return Say(a.ID, " is paused. Your messages wait until an approver sends ", relay.Command("resume"), "."), err
	}
	return nil, nil
}

// agentFor returns the agent whose work a message is about, if the person may use it, and otherwise the chat's.
// In a thread, their own choice of agent comes first, unless they reply to a message of the other's.
func (r *Request) agentFor(about control.Subject) (*agent.Agent, error) {
	if about.Agent() == "" {
		return r.chatAgent()
	}
	if !about.Quoted {
		if chosen, err := journal.HasChosenAt(r.Tx, r.Address()); err != nil {
			return nil, err
		} else if chosen {
			return r.chatAgent()
		}
	}
	if a, refused := r.Agents().For(r.From.Name, about.Agent()); refused == nil {
		return a, nil
	}
	return r.chatAgent()
}
