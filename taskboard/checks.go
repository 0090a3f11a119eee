package taskboard

import (
	"context"
	"errors"
	"strings"
	"time"

	"countersign/store"
	"countersign/store/health"
	"countersign/store/text"
)

// Checks reports the claims that no living holder stands behind. running says whether
// the service runs, and is asked again by the repair.
func Checks(db *store.DB, running func() bool) []health.Result {
	const check = "claims"
	alive := running()
	stale, err := store.Values[string](db, `SELECT id FROM tasks WHERE claim != '' AND (NOT ? OR lease_until < ?) ORDER BY lease_until`, alive, time.Now())
	if err != nil {
		return []health.Result{health.Unreadable(check, err)}
	}
	tasks := text.Count(len(stale), "task") + " (" + text.Line(strings.Join(stale, ", "), 200) + ")"
	switch {
	case len(stale) == 0:
		return []health.Result{health.Good(check, "No claim on a task is stuck.")}
	case alive:
		return []health.Result{health.Warning(check, "The lease has run out on "+tasks+".",
			"See `countersign task show ID`. Resume a paused agent, cancel the task, or restart the service.")}
	}
	f := health.Warning(check, "A service that has ended still has a claim on "+tasks+".", "Start the service, or run `countersign doctor --fix`.")
	f.Repair = func(ctx context.Context) (string, error) {
		return "Released the claim on " + tasks + ".", db.Write(ctx, func(tx *store.Tx) error {
			// A service that starts after this question cannot claim before the commit.
			if running() {
				return errors.New("the service has started meanwhile")
			}
			return VoidLeases(tx)
		})
	}
	return []health.Result{f}
}
