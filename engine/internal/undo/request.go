package undo

import (
	"embed"
	"strconv"
	"strings"
	"time"

	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
)

// Schema is the package's tables.
//
//go:embed migrations
var Schema embed.FS

const topic store.Topic = "undo"

const maxPending = 100

// A Request is a person's wish to take file changes back. It is carried out after its
// transaction, so that no other writer waits for the files, and again after a crash.
type Request struct {
	ID  string `json:"id"`
	Run string `json:"run"`
	// Subject is Run, or an earlier request whose own changes are to be taken back.
	Subject string `json:"subject"`
	// Person is empty for the operator.
	Person  string    `json:"person"`
	AskedAt time.Time `json:"asked_at"`
	Outcome

	Stamp audit.Actor `json:"-"`
	// ReplyTo is the chat that gets the outcome, if any.
	ReplyTo relay.Address `json:"-"`
	number  int64
}

const selectRequests = `SELECT 'u' || number, 'r' || run, subject, person, asked_at, state, lines, stamp, reply_to, number FROM undos `

func (r *Request) fields() []any {
	return []any{&r.ID, &r.Run, &r.Subject, &r.Person, &r.AskedAt, &r.State, store.JSON(&r.Lines), store.JSON(&r.Stamp), store.JSON(&r.ReplyTo), &r.number}
}

// Get returns a request. An unknown id is a [refusal.Error].
func Get(q store.Querier, id string) (Request, error) {
	number, _ := strconv.ParseInt(strings.TrimPrefix(strings.ToLower(id), "u"), 10, 64) // no request has the number 0
	r, found, err := store.Maybe(q, (*Request).fields, selectRequests+`WHERE number = ?`, number)
	if err == nil && !found {
		err = refusal.Errorf("there is no undo %q", text.Line(id, 40))
	}
	return r, err
}

// Of returns the requests about a run that have changed something or still may, oldest first.
func Of(q store.Querier, run journal.Run) ([]Request, error) {
	return store.All(q, (*Request).fields, selectRequests+`WHERE run = ? AND state != 'refused' ORDER BY number`, run.Number)
}

// Subject returns the run that an id stands for, and the id in its usual form. It is a run's or a request's.
func Subject(q store.Querier, typed string) (run journal.Run, id string, err error) {
	if !strings.HasPrefix(strings.ToLower(typed), "u") {
		run, err = journal.GetRun(q, typed)
		return run, run.ID, err
	}
	earlier, err := Get(q, typed)
	if err != nil {
		return run, "", err
	}
	run, err = journal.GetRun(q, earlier.Run)
	return run, earlier.ID, err
}

// Ask records a request, of which Subject, Person, Stamp and ReplyTo count. The caller has
// checked that the person may make it.
func Ask(tx *store.Tx, run journal.Run, r Request) (Request, error) {
	waiting, err := store.Value[int](tx, `SELECT count(*) FROM undos WHERE state = 'pending'`)
	if err != nil {
		return r, err
	}
	if waiting >= maxPending {
		return r, refusal.Errorf("%d undos are waiting, which is the limit; try again when they are done", waiting)
	}
	id, err := store.Value[string](tx, `INSERT INTO undos (run, subject, person, stamp, reply_to, asked_at) VALUES (?, ?, ?, ?, ?, ?)
		RETURNING 'u' || number`, run.Number, r.Subject, r.Person, store.JSON(r.Stamp), store.JSON(r.ReplyTo), tx.Now)
	if err != nil {
		return r, err
	}
	if err := audit.Append(tx, r.Stamp, "undo.asked", run.ID, audit.Detail{"undo": id, "of": r.Subject, "agent": run.Agent}); err != nil {
		return r, err
	}
	tx.Wake(topic)
	return Get(tx, id)
}
