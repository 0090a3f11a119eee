package results

import (
	"context"
	"slices"
	"time"

	"countersign/channel/relay"
	"countersign/engine/internal/handoff"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/taskboard"
)

// lateReport is how long after an item was handed back a report may still arrive that looked lost, as by a retry.
const lateReport = 7 * 24 * time.Hour

// A work is what ends in a report: a task, or else a run in a chat with those that follow it up.
type work struct{ task, run string }

// workOf follows a task whose result goes to a collector or an agent up to the work that reports to people.
func workOf(c handoff.Caller) (_ work, err error) {
	t := c.Task
	// A parent is older than its child, so this ends.
	for t.Quiet() && t.Parent != "" {
		if t, err = taskboard.Get(c.Q, t.Parent); err != nil {
			return work{}, err
		}
	}
	if t.ID == "" || t.Quiet() {
		return work{run: c.Record.Root}, nil
	}
	return work{task: t.ID}, nil
}

// A batch is the items that one call has handed back.
type batch struct {
	work
	givenAt time.Time
}

// fate says what has become of the batch's report. That is [relay.Underway] for as long as the work goes on.
func (b batch) fate(q store.Querier) (relay.Fate, error) {
	if b.task == "" {
		return b.fateInChat(q)
	}
	t, err := taskboard.Get(q, b.task)
	switch {
	case refusal.Is(err): // retention has deleted it
		return relay.Unsent, nil
	case err != nil:
		return relay.Unsent, err
	case t.Status == taskboard.Done || t.Status == taskboard.InReview:
		return relay.FateOf(q, t.ID, b.givenAt)
	case t.Status.Ended():
		return relay.Unsent, nil
	}
	return relay.Underway, nil
}

func (b batch) fateInChat(q store.Querier) (best relay.Fate, err error) {
	runs, err := journal.ChatRunsUnder(q, b.run)
	if err != nil {
		return best, err
	}
	tasks, err := taskboard.MadeUnder(q, b.run)
	if err != nil {
		return best, err
	}
	if slices.ContainsFunc(runs, func(r journal.Run) bool { return r.State == journal.Running }) ||
		slices.ContainsFunc(tasks, func(t taskboard.Task) bool { return t.Quiet() && !t.Status.Ended() }) {
		return relay.Underway, nil
	}
	for _, r := range runs {
		if r.State != journal.Done {
			continue
		}
		fate, err := relay.FateOf(q, r.ID, b.givenAt)
		if err != nil {
			return best, err
		}
		best = max(best, fate)
	}
	return best, nil
}

// fates looks each batch's fate up once.
type fates map[batch]relay.Fate

func (f fates) of(q store.Querier, item Item) (fate relay.Fate, err error) {
	if item.reported {
		return relay.Arrived, nil
	}
	fate, known := f[item.batch]
	if !known {
		fate, err = item.batch.fate(q)
		f[item.batch] = fate
	}
	return fate, err
}

// settleItems records which reports have arrived, before retention deletes the evidence, and drops the items of those that never will.
func settleItems(ctx context.Context, db *store.DB) error {
	waiting, err := store.All(db, func(b *batch) []any { return []any{&b.task, &b.run, &b.givenAt} },
		`SELECT DISTINCT task, run, given_at FROM reported_items WHERE NOT reported`)
	if err != nil {
		return err
	}
	for _, b := range waiting {
		fate, err := b.fate(db)
		switch {
		case err != nil:
		case fate == relay.Arrived:
			err = db.Write(ctx, b.markReported)
		case fate != relay.Underway && time.Since(b.givenAt) > lateReport:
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
	return audit.Append(tx, audit.System("results"), "items.reported", b.task+b.run, audit.Detail{"items": len(marked)})
}

func (b batch) drop(tx *store.Tx) error {
	return tx.Exec(`DELETE FROM reported_items `+ofBatch, b.task, b.run, b.givenAt)
}
