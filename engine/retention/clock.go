package retention

import (
	"embed"
	"time"

	"countersign/store"
)

// Schema is the package's tables.
//
//go:embed migrations
var Schema embed.FS

const (
	// drift is how far the two clocks may part within one period.
	drift = time.Minute
	// mostOfGap is how much of a gap between two periods counts towards an age. It lets a machine
	// that is switched off each night be pruned on time.
	mostOfGap = day
	// maxPeriods is years of restarts. Forgetting the oldest can only delay a deletion.
	maxPeriods = 10_000
)

// A period is a stretch of time that the service has measured with the monotonic clock. A gap
// between two is a stop, a suspend or a leap of the wall clock, and nothing tells which.
type period struct {
	number     int64
	start, end time.Time
}

func (p *period) fields() []any { return []any{&p.number, &p.start, &p.end} }

const selectPeriods = `SELECT number, started_at, ended_at FROM uptime ORDER BY number DESC`

const endPeriod = `UPDATE uptime SET ended_at = ? WHERE number = ?`

// noteUptime records that the wall clock reads now, and that the service has run for ran since
// the last note. It returns the gap, if that begins a new period.
func noteUptime(tx *store.Tx, now time.Time, ran time.Duration) (time.Duration, error) {
	last, found, err := store.Maybe(tx, (*period).fields, selectPeriods+` LIMIT 1`)
	if err != nil {
		return 0, err
	}
	if !found {
		return 0, beginPeriod(tx, now.Add(-ran), now)
	}
	// It is unknown when the clock leapt during ran. Counting ran in the period with the earlier readings can only delay a deletion.
	gap := now.Sub(last.end) - ran
	switch {
	case gap.Abs() <= drift:
		return 0, tx.Exec(endPeriod, now, last.number)
	case gap < 0:
		return gap, beginPeriod(tx, now.Add(-ran), now)
	}
	if err := tx.Exec(endPeriod, last.end.Add(ran), last.number); err != nil {
		return 0, err
	}
	return gap, beginPeriod(tx, now, now)
}

func beginPeriod(tx *store.Tx, start, end time.Time) error {
	if err := tx.Exec(`INSERT INTO uptime (started_at, ended_at) VALUES (?, ?)`, start, end); err != nil {
		return err
	}
	return tx.Exec(`DELETE FROM uptime WHERE number <= (SELECT max(number) FROM uptime) - ?`, maxPeriods)
}

// A history is the periods, newest first.
type history []period

// cutoff returns the time before which a record is surely older than age, or the zero time if none
// is. The longest gap is left out altogether, so that one leap of any size takes nothing off an age.
func (h history) cutoff(age time.Duration) time.Time {
	if len(h) == 0 {
		return time.Time{}
	}
	// earliest is the lowest reading that a younger record can bear.
	earliest := h[0].end.Add(-age)
	var counted, longest time.Duration
	for i, p := range h {
		if i > 0 {
			gap := min(max(h[i-1].start.Sub(p.end), -mostOfGap), mostOfGap)
			counted, longest = counted+gap, max(longest, gap)
		}
		missing, length := max(age+longest-counted, 0), p.end.Sub(p.start)
		if missing <= length {
			return store.Earliest(earliest, p.end.Add(-missing))
		}
		counted, earliest = counted+length, store.Earliest(earliest, p.start)
	}
	return time.Time{}
}
