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

// touch needs no sync: after a power cut, the time is older by the kernel's delay in writing.
func (p *Watchdog) touch() {
	now := time.Now()
	err := os.Chtimes(p.Marker, now, now)
	if errors.Is(err, fs.ErrNotExist) {
		err = os.WriteFile(p.Marker, nil, 0o600)
	}
	if err != nil {
		slog.Warn("a crash would go unreported, as the marker cannot be written", "error", err)
	}
}

// End marks the stop as clean. [Watchdog.Run] must have returned.
func (p *Watchdog) End() {
	if err := os.Remove(p.Marker); err != nil && !errors.Is(err, fs.ErrNotExist) {
		slog.Warn("the next start will take this stop for a crash", "error", err)
	}
}

func (p *Watchdog) recordCrash(ctx context.Context, leftovers func(store.Querier) (resumed, unknown []string, err error)) error {
	if marker, absent := os.Stat(p.Marker); absent == nil {
		err := p.DB.WriteRetry(ctx, func(tx *store.Tx) error {
			resumed, unknown, err := leftovers(tx)
			if err != nil {
				return err
			}
			away := "It was away for about " + text.Duration(max(tx.Now.Sub(marker.ModTime()), time.Second))
			if marker.ModTime().After(tx.Now.Add(leastJump)) {
				away = "The clock has been set back since, so its time away is not known"
				err = p.Mend(tx, tx.Now.Sub(marker.ModTime()))
			}
			report := fmt.Sprintf("%s; it was last seen at %s.\nResumed: %s.\nOutcome unknown, and not repeated: %s.",
				away, text.Time(marker.ModTime(), p.Zone()), list(resumed), list(unknown))
			tx.AfterCommit(func() { slog.Warn("the last stop was unclean", "report", report) })
			if err := errors.Join(err, record(tx, recovered, crashes, audit.Detail{"report": report})); err != nil {
				return err
			}
			_, err = p.tellOfCrashes(tx)
			return err
		})
		if err != nil {
			return fmt.Errorf("record the unclean stop: %w", err)
		}
	}
	p.touch()
	return nil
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

// tellOfCrashesLater ends once nothing is untold, as only a start adds to that.
func (p *Watchdog) tellOfCrashesLater(ctx context.Context) {
	ctx, done := context.WithCancel(ctx)
	defer done()
	p.DB.WorkInTx(ctx, "crashes", func(tx *store.Tx) (time.Time, error) {
		next, err := p.tellOfCrashes(tx)
		if err == nil && next.IsZero() {
			tx.AfterCommit(done)
		}
		return next, err
	})
}

// tellOfCrashes tells of those since the last notice, or returns when it may.
func (p *Watchdog) tellOfCrashes(tx *store.Tx) (time.Time, error) {
	last, lastErr := latest(tx, crashes)
	told, toldErr := latest(tx, crashNotices)
	if err := errors.Join(lastErr, toldErr); err != nil || last.ID <= told.ID {
		return time.Time{}, err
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
	return time.Time{}, errors.Join(record(tx, "service.recovery_told", crashNotices, audit.Detail{"stops": count}),
		p.notify(tx, text+detail.Report+"\nThe host's log may have the cause."))
}
