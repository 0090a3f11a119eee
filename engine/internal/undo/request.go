package undo

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"countersign/channel"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/workflow"
	"countersign/engine/internal/workspace"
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

// A Request asks for file changes to be taken back. It is carried out after its transaction, so that no other writer
// waits for the files, and again after a crash.
type Request struct {
	ID  string `json:"id"`
	Run string `json:"run"`
	// Subject is Run, or an earlier request whose own changes are to be taken back.
	Subject string `json:"subject"`
	// Person is empty for the operator.
	Person  string    `json:"person"`
	AskedAt time.Time `json:"asked_at"`
	Outcome

	Actor audit.Actor `json:"-"`
	// ReplyTo is the chat that gets the outcome, if any.
	ReplyTo relay.Address `json:"-"`
	number  int64
}

const selectRequests = `SELECT 'u' || number, 'r' || run, subject, person, asked_at, state, lines, stamp, reply_to, number FROM undos `

func (r *Request) fields() []any {
	return []any{&r.ID, &r.Run, &r.Subject, &r.Person, &r.AskedAt, &r.State, store.JSON(&r.Lines), store.JSON(&r.Actor), store.JSON(&r.ReplyTo), &r.number}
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

// RequestsOf returns the requests about a run that have changed something or still may, oldest first.
func RequestsOf(q store.Querier, run journal.Run) ([]Request, error) {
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

// Ask records a request from the Subject, Person, Stamp and ReplyTo of r. The caller has checked that the person may
// make it.
func Ask(tx *store.Tx, run journal.Run, r Request) (Request, error) {
	waiting, err := store.Value[int](tx, `SELECT count(*) FROM undos WHERE state = 'pending'`)
	if err != nil {
		return r, err
	}
	if waiting >= maxPending {
		return r, refusal.Errorf("%d undos are waiting, which is the limit; try again when they are done", waiting)
	}
	id, err := store.Value[string](tx, `INSERT INTO undos (run, subject, person, stamp, reply_to, asked_at) VALUES (?, ?, ?, ?, ?, ?)
		RETURNING 'u' || number`, run.Number, r.Subject, r.Person, store.JSON(r.Actor), store.JSON(r.ReplyTo), tx.Now)
	if err != nil {
		return r, err
	}
	if err := audit.Append(tx, r.Actor, "undo.asked", run.ID, audit.Detail{"undo": id, "of": r.Subject, "agent": run.Agent}); err != nil {
		return r, err
	}
	tx.Wake(topic)
	return Get(tx, id)
}

// A Worker carries requests out. The service and a command on the host may both do so at once.
type Worker struct {
	DB       *store.DB
	Workflow *workflow.Workflow
}

// Run logs the changes of the commands that a crash has cut off, and then carries out
// requests until ctx ends.
func (w Worker) Run(ctx context.Context) {
	for _, a := range w.Workflow.Agents().Agents {
		if len(watchesIn(versionsIn(a.Trash()))) == 0 {
			continue
		}
		err := Work{Workspace: a.Workspace(), Trash: a.Trash()}.locked(func(v *versions, ws *workspace.Folder) error {
			_, err := v.finishAbandoned(ws.Root())
			return err
		})
		if err != nil {
			slog.Error("the changes of a command that was cut off could not be recorded yet", "agent", a.ID, "error", err)
		}
	}
	w.DB.Work(ctx, topic, func(ctx context.Context) (time.Time, error) { return time.Time{}, w.CarryOutAll(ctx) })
}

// CarryOutAll carries out the pending requests, oldest first.
func (w Worker) CarryOutAll(ctx context.Context) error {
	pending, err := store.All(w.DB, (*Request).fields, selectRequests+`WHERE state = 'pending' ORDER BY number`)
	for _, r := range pending {
		err = errors.Join(err, w.carryOut(ctx, r))
	}
	return err
}

func (w Worker) carryOut(ctx context.Context, r Request) error {
	run, err := journal.GetRun(w.DB, r.Run)
	if err != nil {
		return err
	}
	conversation, err := journal.ConversationOf(w.DB, run.ID)
	if err != nil {
		return err
	}
	subject := Key(run.ID, run.StartedAt)
	if r.Subject != run.ID {
		earlier, err := Get(w.DB, r.Subject)
		if err != nil {
			return err
		}
		subject = Key(earlier.ID, earlier.AskedAt)
	}
	_, listed, err := people.ByName(w.DB, r.Person)
	if err != nil {
		return err
	}
	refuse := func(cause string) error {
		return w.finish(ctx, r, conversation, outcomeOf(Refused, "Nothing was changed: "+cause+"."))
	}
	registry := w.Workflow.Agents()
	a := registry.Get(run.Agent)
	if a == nil {
		return refuse("the agent " + run.Agent + " no longer exists")
	}
	work := Work{
		Workspace: a.Workspace(), Trash: a.Trash(), Private: a.Private(conversation.Owner()), Key: Key(r.ID, r.AskedAt),
		Marks: storedMarks{ctx: ctx, db: w.DB, agent: a.ID, in: taint.WorkspaceOf(registry, a), by: r.Actor},
	}
	if !listed && r.Person != "" && !exists(work.log()) { // one that has begun is finished all the same
		return refuse(r.Person + ", who asked for it, is no longer listed")
	}
	if err := a.CheckWorkspace(); err != nil {
		return refuse(err.Error())
	}
	opened := false
	err = work.locked(func(v *versions, ws *workspace.Folder) error {
		opened = true
		if now, err := Get(w.DB, r.ID); err != nil || now.State != Pending { // another process was quicker
			return err
		}
		showPrivate := r.Person == "" || r.Person == conversation.Owner() && r.ReplyTo.Place.Direct
		outcome := work.revert(ctx, v, ws, r.Subject, subject, showPrivate)
		if ctx.Err() != nil && outcome.State != Done {
			return ctx.Err() // the next start goes on with it
		}
		return w.finish(ctx, r, conversation, outcome)
	})
	if !opened {
		return refuse(err.Error())
	}
	return err
}

// finish records the outcome, and tells the person and the agent.
func (w Worker) finish(ctx context.Context, r Request, c journal.Conversation, o Outcome) error {
	return w.DB.WriteRetry(ctx, func(tx *store.Tx) error {
		var blocks []channel.Block
		for i, line := range o.Lines {
			o.Lines[i] = tx.Scrub(line)
			if list, found := o.fileLists[i]; found {
				blocks = append(blocks, relay.Line(list.label, relay.Mono(tx.Scrub(list.names))))
			} else {
				blocks = append(blocks, relay.Line(o.Lines[i]))
			}
		}
		first, err := tx.Changed(`UPDATE undos SET state = ?, lines = ? WHERE number = ? AND state = 'pending'`, o.State, store.JSON(o.Lines), r.number)
		if err != nil || !first {
			return err
		}
		if err := audit.Append(tx, r.Actor, "undo."+string(o.State), r.Run, audit.Detail{"undo": r.ID, "of": r.Subject, "agent": c.Agent}); err != nil {
			return err
		}
		if o.State != Refused {
			blocks = append(blocks, relay.Line(relay.Command("undo "+r.ID), " reverses this."))
			if err := tellAgent(tx, r, c); err != nil {
				return err
			}
		}
		if r.ReplyTo.IsZero() {
			return nil
		}
		return w.Workflow.Outbox.Post(tx, r.ReplyTo, relay.Outgoing{Kind: relay.Reply, Subject: r.Run, Text: channel.Text{relay.Lines(blocks...)}})
	})
}

// tellAgent tells the agent of the undo. It names no file, as a name may be foreign text.
func tellAgent(tx *store.Tx, r Request, c journal.Conversation) error {
	if c.ID == 0 {
		return nil
	}
	what := "the file changes of " + r.Run + ", one of your runs here"
	if r.Subject != r.Run {
		what = "an earlier undo of " + what
	}
	text := fmt.Sprintf("(%s has taken back %s. Read a file again before you rely on it.)", text.Line(cmp.Or(r.Person, "The operator"), 80), what)
	return journal.Queue(tx, journal.Input{Conversation: c.ID, Text: text, Passive: true})
}
