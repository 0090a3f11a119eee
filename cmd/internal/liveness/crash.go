package liveness

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"strings"
	"time"

	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
)

const (
	// crashQuiet is the least time between two notices. Crashes in between are summed up after it.
	crashQuiet = time.Hour
	mostListed = 10

	// The audit's subjects.
	crashes, crashNotices = "crash", "crash-notice"
	recovered             = "service.recovered"
)

// touch sets the marker's time to now. It does not sync, so after a power cut the time is too
// early by the kernel's delay in writing.
func (w *Watchdog) touch() {
	now := time.Now()
	err := os.Chtimes(w.Marker, now, now)
	if errors.Is(err, fs.ErrNotExist) {
		err = os.WriteFile(w.Marker, nil, 0o600)
	}
	if err != nil {
		slog.Warn("a crash would go unreported, as the marker cannot be written", "error", err)
	}
}

// End marks the stop as clean. [Watchdog.Run] must have returned.
func (w *Watchdog) End() {
	if err := os.Remove(w.Marker); err != nil && !errors.Is(err, fs.ErrNotExist) {
		slog.Warn("the next start will take this stop for a crash", "error", err)
	}
}

// recordCrash audits and reports an unclean stop of a service that was last alive at lastSeen.
func (w *Watchdog) recordCrash(tx *store.Tx, lastSeen time.Time, leftovers Leftovers) error {
	resumed, unknown, err := leftovers(tx)
	if err != nil {
		return err
	}
	away := "It was away for about " + text.Duration(max(tx.Now.Sub(lastSeen), time.Second))
	if lastSeen.After(tx.Now.Add(leastJump)) {
		away = "The clock has been set back since, so its time away is not known"
		if err := w.ClockJumped(tx, tx.Now.Sub(lastSeen)); err != nil {
			return err
		}
	}
	report := fmt.Sprintf("%s; it was last seen at %s.\nResumed: %s.\nOutcome unknown, and not repeated: %s.",
		away, text.Time(lastSeen, w.Zone()), list(resumed), list(unknown))
	tx.AfterCommit(func() { slog.Warn("the last stop was unclean", "report", report) })
	if err := record(tx, recovered, crashes, audit.Detail{"report": report}); err != nil {
		return err
	}
	_, err = w.tellOfCrashes(tx)
	return err
}

func list(items []string) string {
	switch {
	case len(items) == 0:
		return "nothing"
	case len(items) > mostListed:
		return fmt.Sprint(strings.Join(items[:mostListed], ", "), " and ", len(items)-mostListed, " more")
	}
	return strings.Join(items, ", ")
}

// tellOfCrashesLater sends the notice that crashQuiet has held back. It then ends, as only a start records a crash.
func (w *Watchdog) tellOfCrashesLater(ctx context.Context) {
	ctx, done := context.WithCancel(ctx)
	defer done()
	w.DB.WorkInTx(ctx, "crashes", func(tx *store.Tx) (time.Time, error) {
		next, err := w.tellOfCrashes(tx)
		if err == nil && next.IsZero() {
			tx.AfterCommit(done)
		}
		return next, err
	})
}

// tellOfCrashes reports the crashes since the last notice. If that is too recent, it returns when to try again.
func (w *Watchdog) tellOfCrashes(tx *store.Tx) (time.Time, error) {
	last, lastErr := latest(tx, crashes)
	told, toldErr := latest(tx, crashNotices)
	if err := errors.Join(lastErr, toldErr); err != nil {
		return time.Time{}, err
	}
	if last.ID <= told.ID {
		return time.Time{}, nil
	}
	if tx.Now.Sub(told.At).Abs() < crashQuiet {
		return told.At.Add(crashQuiet), nil
	}
	var detail struct{ Report string }
	count, err := audit.CountAfter(tx, told.ID, recovered)
	if err := errors.Join(err, json.Unmarshal([]byte(last.Detail), &detail)); err != nil {
		return time.Time{}, err
	}
	text := "⚠️ Countersign is back after an unclean stop. "
	if count > 1 {
		text = fmt.Sprintf("⚠️ Countersign is back after %d unclean stops since the last such notice. Of the latest: ", count)
	}
	if err := record(tx, "service.recovery_told", crashNotices, audit.Detail{"stops": count}); err != nil {
		return time.Time{}, err
	}
	return time.Time{}, w.notify(tx, text+detail.Report+"\nThe host's log may have the cause.")
}
