package results

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"countersign/engine/module"
	"countersign/store"
	"countersign/taskboard"
)

// Start implements [module.Worker]. Claims are resolved even if their agent has since lost the toolset.
func (Module) Start(ctx context.Context, h *module.Host) func() {
	if !slices.ContainsFunc(h.Agents().Agents, hasToolset) {
		stored, err := hasRows(h.DB, "")
		if err != nil {
			slog.Error("the results could not be read", "error", err)
		} else if !stored {
			return nil
		}
	}
	w := &worker{Host: h}
	// The board's topic is woken whenever a task changes, as a question does when it is answered.
	return func() { h.DB.Work(ctx, taskboard.SchedulerTopic, w.step) }
}

// tidyEvery is far shorter than the time for which tasks and deliveries are kept, by which items are settled.
const tidyEvery = time.Minute

type worker struct {
	*module.Host
	tidiedAt time.Time
}

func (w *worker) step(ctx context.Context) (time.Time, error) {
	if time.Since(w.tidiedAt).Abs() >= tidyEvery {
		if err := tidy(ctx, w.DB); err != nil {
			return time.Time{}, err
		}
		w.tidiedAt = time.Now().Round(0) // by the wall clock, which goes on while a machine is suspended
	}
	next, err := w.resolveNext(ctx)
	return store.Earliest(next, w.tidiedAt.Add(tidyEvery)), err
}

func tidy(ctx context.Context, db *store.DB) error {
	if err := settleItems(ctx, db); err != nil {
		return err
	}
	now := time.Now()
	old, err := store.Value[bool](db, `SELECT EXISTS (SELECT 1 FROM reported_items WHERE seen_at < ?) OR EXISTS (SELECT 1 FROM results WHERE at < ?)`,
		now.Add(-itemsKept), now.Add(-resultsKept))
	if err != nil || !old {
		return err
	}
	return db.Write(ctx, func(tx *store.Tx) error {
		if err := tx.Exec(`DELETE FROM reported_items WHERE seen_at < ?`, now.Add(-itemsKept)); err != nil {
			return err
		}
		return tx.Exec(`DELETE FROM results WHERE at < ?`, now.Add(-resultsKept))
	})
}
