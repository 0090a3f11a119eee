package taskboard

import (
	"errors"
	"time"

	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/audit"
)

// A Board makes the changes that show on a task's cards, and keeps those in step, in the
// caller's transaction. Stopping a task's run and its proposals is left to the caller.
type Board struct{ outbox *relay.Outbox }

// NewBoard returns a Board that sends its cards through the outbox.
func NewBoard(outbox *relay.Outbox) *Board { return &Board{outbox: outbox} }

// Start begins a ready task that needs no run of its own: a recurring task makes its run,
// a collector its parts, and a person gets a card.
func (b *Board) Start(tx *store.Tx, by audit.Actor, t Task) error {
	if t.Kind == Recurring {
		return fire(tx, by, t)
	}
	if claimed, err := Claim(tx, by, t, ""); err != nil || !claimed {
		return err
	}
	if t.Kind == Collector {
		return fanOut(tx, by, t)
	}
	return b.announce(tx, t)
}

// End gives a task its last status and its result, and frees the tasks that it alone held
// up. The note closes its cards. It reports false if the task had ended already.
func (b *Board) End(tx *store.Tx, by audit.Actor, id string, status Status, result, note string) (bool, error) {
	t, err := Get(tx, id)
	if err != nil || t.Status.Ended() {
		return false, err
	}
	return true, errors.Join(move(tx, id, status, result), record(tx, by, t, string(status)), b.CloseCards(tx, id, note), b.unblockDependents(tx, by, id))
}

// Submit puts a finished task's result up for review.
func (b *Board) Submit(tx *store.Tx, by audit.Actor, t Task, result string) error {
	t.Result = tx.Scrub(result) // before the card shortens it, as half a secret is not recognised
	return errors.Join(move(tx, t.ID, InReview, result), record(tx, by, t, string(InReview)), b.closeNudge(tx, t.ID, "It is finished."), b.askForReview(tx, t))
}

// Reopen makes a task todo again, to run now or by its schedule. Blockers that failed or
// were canceled no longer hold it up. If nobody waits for its result any more, that goes
// to its chat. The note closes its cards.
func (b *Board) Reopen(tx *store.Tx, by audit.Actor, t Task, note string) (err error) {
	if t.Status.Ended() {
		t.Asker.Conversation = 0
		if t.Part, err = rejoin(tx, t); err != nil {
			return err
		}
	}
	if t.BlockedBy, err = dropLostBlockers(tx, t.ID); err != nil {
		return err
	}
	t.At = time.Time{}
	return errors.Join(b.CloseCards(tx, t.ID, note), t.redefine(tx), startAfresh(tx, t), record(tx, by, t, "reopened"))
}
