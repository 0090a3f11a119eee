package commands

import (
	"slices"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/taskboard"
)

// openThread is the reply to a command that starts a task. In a room, what follows about the task goes under it.
// The task gets what the command replied to.
func (r *Request) openThread(t taskboard.Task, reply channel.Block) error {
	if err := r.passOnQuotes(t); err != nil {
		return err
	}
	content, err := r.WithPauseNote(reply, t.Agents())
	if err != nil {
		return err
	}
	work, err := taskboard.WorkOf(r.Tx, t)
	if err != nil {
		return err
	}
	return r.Outbox.Post(r.Tx, r.Address(), relay.Outgoing{Kind: relay.Reply, Work: work, Text: content})
}

// room returns the address of the request without its thread.
func (r *Request) room() relay.Address {
	at := r.Address()
	at.Place.Thread = ""
	return at
}

// ownTaskOfThread returns the task that opened this thread, if the person gave it in this room.
// It is worked on in their conversation of the room, of which the thread's own knows nothing.
func (r *Request) ownTaskOfThread() (t taskboard.Task, found bool, err error) {
	work, err := relay.WorkAt(r.Tx, r.Address())
	if err != nil || work == "" {
		return t, false, err
	}
	if t, err = taskboard.Get(r.Tx, work); refusal.Is(err) { // retention has deleted it
		return t, false, nil
	}
	return t, t.InChat(r.room()), err
}

// stopTaskOfThread stops the person's work in the room, if what runs there is this thread's task.
func (r *Request) stopTaskOfThread() (runs, messages int, err error) {
	t, found, err := r.ownTaskOfThread()
	if err != nil || !found || t.Claim == "" {
		return 0, 0, err
	}
	return r.Workflow.StopAt(r.Tx, r.By.Audit, r.room())
}

// questionsInThread returns the open questions whose cards stand in this thread, and that the person is asked.
func questionsInThread(q store.Querier, in relay.Incoming) ([]taskboard.Task, error) {
	work, err := relay.WorkAt(q, in.Address())
	if err != nil || work == "" {
		return nil, err
	}
	open, err := taskboard.OpenQuestionsOf(q, work)
	return slices.DeleteFunc(open, func(t taskboard.Task) bool { return !t.AsksInRoom(in.From.Name) }), err
}
