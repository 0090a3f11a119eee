package relay

import (
	"strconv"
	"time"

	"countersign/channel"
	"countersign/store"
	"countersign/store/audit"
)

// The states of an outbox row.
const (
	pending = "pending"
	// sending is committed before each attempt, so that a crash leaves a trace of it.
	sending   = "sending"
	delivered = "delivered"
	failed    = "failed"
	unknown   = "unknown"
	// dropped rows are no longer needed: the card closed unsent, or the notice went elsewhere.
	dropped   = "dropped"
	dismissed = "dismissed"
)

// A row is one message in the outbox. The comments on the table outbox explain the fields.
type row struct {
	ID            int64
	Key           string
	To            Address
	Kind          Kind
	Subject       string
	Work          string
	Body          body
	Code          string
	State         string
	Part, Parts   int
	InDoubt       bool
	Cuts          int
	Unknowns      int
	Ref           channel.Ref
	Cause, Remedy string
	CreatedAt     time.Time
}

const selectRows = `SELECT id, key, channel, chat, direct, thread, person, kind, subject, body, code, state,
	part, parts, in_doubt, cuts, unknowns, ref_chat, ref_id, cause, remedy, created_at, work FROM outbox `

func (r *row) fields() []any {
	return []any{
		&r.ID, &r.Key, &r.To.Channel, &r.To.Place.Chat, &r.To.Place.Direct, &r.To.Place.Thread, &r.To.Person, &r.Kind,
		&r.Subject, &r.Body, &r.Code, &r.State, &r.Part, &r.Parts, &r.InDoubt, &r.Cuts, &r.Unknowns,
		&r.Ref.Chat, &r.Ref.ID, &r.Cause, &r.Remedy, &r.CreatedAt, &r.Work,
	}
}

// save stores the row's progress if its state is still from, and reports whether it was.
func (r *row) save(tx *store.Tx, from string) (bool, error) {
	var finishedAt time.Time
	switch r.State {
	case pending:
		tx.Wake(senderTopic(r.To.Channel))
	case failed, unknown:
		tx.Wake(monitorTopic)
		finishedAt = tx.Now
	case delivered, dropped, dismissed:
		finishedAt = tx.Now
	}
	return tx.Changed(`UPDATE outbox SET state = ?, kind = ?, part = ?, parts = ?, in_doubt = ?, cuts = ?, unknowns = ?,
		ref_chat = ?, ref_id = ?, cause = ?, remedy = ?, finished_at = ?, reported = 0 WHERE id = ? AND state = ?`,
		r.State, r.Kind, r.Part, r.Parts, r.InDoubt, r.Cuts, r.Unknowns, r.Ref.Chat, r.Ref.ID,
		tx.Scrub(r.Cause), tx.Scrub(r.Remedy), finishedAt, r.ID, from)
}

// moveTo changes the state of a row that was read in this transaction.
func (r *row) moveTo(tx *store.Tx, state string) error {
	from := r.State
	r.State = state
	_, err := r.save(tx, from)
	return err
}

// giveUp ends a row as failed, or as unknown if an earlier attempt may have posted it.
func (r *row) giveUp() {
	r.State = failed
	if r.InDoubt {
		r.State = unknown
	}
}

// markUnanswered notes a send that got no answer. An edit can simply be repeated.
func (r *row) markUnanswered(canLookUp bool) {
	r.State = pending
	if r.Kind == cardEdit {
		return
	}
	r.InDoubt, r.Cuts, r.Unknowns = true, r.Cuts+1, r.Unknowns+1
	if r.Cuts > maxRepeats && !canLookUp {
		r.State = unknown
	}
}

// conclude saves a row that was not delivered, and audits it unless it will be tried again.
// It does nothing if the row has left the state from, as it has after a button press.
func (r *row) conclude(tx *store.Tx, from string) error {
	saved, err := r.save(tx, from)
	if err != nil || !saved || r.State == pending {
		return err
	}
	return audit.Append(tx, audit.System("relay"), "delivery."+r.State, r.name(),
		audit.Detail{"to": r.To.String(), "about": r.Subject, "cause": r.Cause})
}

func (r *row) name() string { return "d" + strconv.FormatInt(r.ID, 10) }
