package results

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"countersign/approvals"
	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/workflow"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/taskboard"
)

// lateReport is how long after an item was handed back a report may still arrive that looked lost, as by a retry.
const lateReport = 7 * 24 * time.Hour

// A work is what ends in a report: a task, or else a run in a chat with those that follow it up.
type work struct{ task, run string }

// A batch is the items that one call has handed back. Its task is empty in a chat, and run is the first of its chain.
type batch struct {
	task, run string
	givenAt   time.Time
}

// A progress says in which work's report a batch belongs, and what has become of that. The fate
// is [relay.Underway] for as long as the work goes on, or is in review.
type progress struct {
	work work
	fate relay.Fate
}

// progress follows a result that goes to a collector or an agent up to the work that reports to people.
func (b batch) progress(q store.Querier) (p progress, err error) {
	// A parent is older than its child, so this ends.
	for id := b.task; id != ""; {
		t, err := taskboard.Get(q, id)
		switch {
		case refusal.Is(err) || errors.Is(err, store.ErrUnreadable): // retention has deleted it, or it is damaged
			return progress{}, nil
		case err != nil:
			return p, err
		case !t.Status.Ended():
			p.fate = relay.Underway
		case t.Status != taskboard.Done: // whatever is reported above it lacks the items
			return progress{}, nil
		case !t.Quiet() || workflow.SaysNothing(t.Result):
			p.work = work{task: id}
			p.fate, err = relay.FateOf(q, id, b.givenAt)
			return p, err
		}
		if !t.Quiet() {
			return progress{work{task: id}, p.fate}, nil
		}
		id = t.Parent
	}
	if p.work = (work{run: b.run}); p.fate != relay.Underway {
		p.fate, err = b.fateInChat(q)
	}
	return p, err
}

// fateInChat goes by the last run's answer, unless that only says what it waits for.
func (b batch) fateInChat(q store.Querier) (relay.Fate, error) {
	runs, err := journal.ChatRunsUnder(q, b.run)
	if err != nil || len(runs) == 0 {
		return relay.Unsent, err
	}
	last := runs[len(runs)-1]
	tasks, err := taskboard.MadeUnder(q, b.run)
	if err != nil {
		return relay.Unsent, err
	}
	waiters, err := approvals.ChatWaiters(q, last.Conversation)
	if err != nil {
		return relay.Unsent, err
	}
	waits := func(r journal.Run) bool {
		return r.State == journal.Running || slices.ContainsFunc(waiters, func(w approvals.Waiter) bool { return w.Run == r.ID })
	}
	if slices.ContainsFunc(runs, waits) || slices.ContainsFunc(tasks, func(t taskboard.Task) bool { return t.Quiet() && !t.Status.Ended() }) {
		return relay.Underway, nil
	}
	asked := slices.ContainsFunc(tasks, func(t taskboard.Task) bool { return t.Quiet() && t.Asker.Run == last.ID })
	staged, err := workflow.MayEndInSilence(q, last)
	if err != nil || asked || staged || last.State != journal.Done {
		return relay.Unsent, err
	}
	return relay.FateOf(q, last.ID, b.givenAt)
}

// progresses looks each batch's progress up once.
type progresses map[batch]progress

func (known progresses) of(q store.Querier, item Item) (p progress, err error) {
	if item.reported {
		return progress{fate: relay.Arrived}, nil
	}
	p, found := known[item.batch]
	if !found {
		p, err = item.batch.progress(q)
		known[item.batch] = p
	}
	return p, err
}

// settleItems records which reports have arrived, before retention deletes the evidence, and drops the items of those that never will.
func settleItems(ctx context.Context, db *store.DB) error {
	waiting, err := store.All(db, func(b *batch) []any { return []any{&b.task, &b.run, &b.givenAt} },
		`SELECT DISTINCT task, run, given_at FROM reported_items WHERE NOT reported`)
	if err != nil {
		return err
	}
	for _, b := range waiting {
		p, err := b.progress(db)
		switch {
		case err != nil:
		case p.fate == relay.Arrived:
			err = db.Write(ctx, b.markReported)
		case p.fate != relay.Underway && time.Since(b.givenAt) > lateReport:
			err = db.Write(ctx, b.drop)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

const ofBatch = `WHERE NOT reported AND task = ? AND run = ? AND given_at = ?`

func (b batch) markReported(tx *store.Tx) error {
	marked, err := store.Values[int64](tx, `UPDATE reported_items SET reported = 1 `+ofBatch+` RETURNING number`, b.task, b.run, b.givenAt)
	if err != nil || len(marked) == 0 {
		return err
	}
	return audit.Append(tx, audit.System("results"), "items.reported", cmp.Or(b.task, b.run), audit.Detail{"items": len(marked)})
}

func (b batch) drop(tx *store.Tx) error {
	return tx.Exec(`DELETE FROM reported_items `+ofBatch, b.task, b.run, b.givenAt)
}
