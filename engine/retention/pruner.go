// Package retention deletes what is too old to keep.
//
// Age alone deletes nothing: each package is asked whether it still needs a row, in the
// transaction that would delete it. A mark of foreign text goes with the last of its text.
// Nothing is deleted from the audit.
//
// This package is not part of the promised API and may change.
package retention

import (
	"context"
	"embed"
	"errors"
	"log/slog"
	"time"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/jobs"
	"countersign/engine/module"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
)

const day = 24 * time.Hour

// Config is the [retention] table: how long each kind of record is kept once it is over.
type Config struct {
	Conversations time.Duration `toml:"conversations"`
	AgentMessages time.Duration `toml:"agent_messages"`
	// Tasks covers proposals too.
	Tasks time.Duration `toml:"tasks"`
	// Deliveries covers cards too.
	Deliveries time.Duration `toml:"deliveries"`
	Trash      time.Duration `toml:"trash"`
}

// DefaultConfig returns the defaults.
func DefaultConfig() Config {
	return Config{Conversations: 180 * day, AgentMessages: 180 * day, Tasks: 180 * day, Deliveries: 30 * day, Trash: 30 * day}
}

// Check refuses impossible values with a [*channel.SettingError].
func (c Config) Check() error {
	for _, s := range []struct {
		key string
		age time.Duration
	}{{"conversations", c.Conversations}, {"agent_messages", c.AgentMessages}, {"tasks", c.Tasks}, {"deliveries", c.Deliveries}, {"trash", c.Trash}} {
		if s.age < day {
			return &channel.SettingError{Key: s.key, Reason: `must be at least "1d", as daily limits and the digest look back that far`}
		}
	}
	return nil
}

const (
	// Action is that of the audit row which a sweep leaves if it has deleted anything.
	Action       = "retention.swept"
	actionFailed = "retention.failed"
	actionHeld   = "retention.held"
	// firstSweep is the wait after a start. It keeps the start quick, and leaves time for a wrong clock to be corrected.
	firstSweep = 10 * time.Minute
	// tick is how often the uptime is noted, and a failed sweep is tried again.
	tick           = time.Hour
	lastNoteWithin = time.Second
	// longGap is the length from which the operators are told of a gap in the uptime.
	longGap = 7 * day
	// maxRounds bounds a sweep, in which each round frees what the one before still held.
	maxRounds = 10
)

var bySystem = audit.System("retention")

// A Pruner deletes the old records of one home. Config returns the settings in force.
type Pruner struct {
	*module.Host
	Config func() Config
	// Forget, if set, is told of each task and proposal in the transaction that deletes it.
	Forget func(tx *store.Tx, id string) error
	// Tell sends a notice to the operators. Only [Pruner.Run] needs it.
	Tell func(tx *store.Tx, text string) error
}

// Run sweeps soon after the start and then daily, until ctx ends. It goes by the time that it has
// seen pass, not by the wall clock alone, and tells of the first failure in a row.
func (p Pruner) Run(ctx context.Context) {
	noted := time.Now()
	note := func(ctx context.Context) error {
		now := time.Now()
		if err := p.DB.Write(ctx, func(tx *store.Tx) error { return p.noteUptime(tx, now, now.Sub(noted)) }); err != nil {
			return err
		}
		noted = now
		return nil
	}
	// Errors are ignored: the next note makes up for one that fails, and a failed last one only lengthens the gap.
	_ = note(ctx)
	defer func() {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastNoteWithin)
		defer cancel()
		_ = note(last)
	}()

	due, told := noted, false
	for wait := firstSweep; store.Sleep(ctx, wait); wait = tick {
		err := note(ctx)
		if time.Now().Before(due) {
			continue
		}
		if err == nil {
			err = store.CatchPanic(func() error { return p.sweepByUptime(ctx) })
		}
		if err == nil || ctx.Err() != nil {
			due, told = time.Now().Add(day), false
			continue
		}
		slog.Error("old records could not be deleted; this is tried again in an hour", "error", err)
		told = told || p.tellOfFailure(ctx, err) == nil
	}
}

func (p Pruner) tellOfFailure(ctx context.Context, failure error) error {
	return p.DB.Write(ctx, func(tx *store.Tx) error {
		cause := text.Line(tx.Scrub(failure.Error()), 500)
		if err := audit.Append(tx, bySystem, actionFailed, "", audit.Detail{"cause": cause}); err != nil {
			return err
		}
		return p.Tell(tx, "Old records could not be deleted: "+cause+". This is tried again every hour.")
	})
}

// noteUptime records the time that has passed, and tells of a long gap.
func (p Pruner) noteUptime(tx *store.Tx, now time.Time, ran time.Duration) error {
	gap, err := noteUptime(tx, now, ran)
	if err != nil || gap < longGap {
		return err
	}
	if err := audit.Append(tx, bySystem, actionHeld, "", audit.Detail{"seconds": int64(gap.Seconds())}); err != nil {
		return err
	}
	return p.Tell(tx, "The service was away, or its clock was set ahead, for "+text.Duration(gap)+", and the clock now says "+
		text.Time(now, p.Settings().Zone)+". That time does not count towards the age at which old records are deleted.")
}

func (p Pruner) sweepByUptime(ctx context.Context) error {
	periods, err := readHistory(p.DB)
	if err != nil {
		return err
	}
	return p.sweep(ctx, periods.cutoff)
}

// Sweep deletes what is due by the wall clock, for a caller that knows it to be right.
func (p Pruner) Sweep(ctx context.Context) error {
	now := time.Now()
	return p.sweep(ctx, func(age time.Duration) time.Time { return now.Add(-age) })
}

// sweep deletes what is due, and gives the space back. It can be cut off at any point.
func (p Pruner) sweep(ctx context.Context, cutoff func(age time.Duration) time.Time) error {
	s := &sweep{Pruner: p, ages: p.Config(), cutoff: cutoff, gone: map[string]int{}}
	var err error
	for round, last := 0, -1; err == nil && round < maxRounds && s.total > last; round++ {
		last = s.total
		err = s.round(ctx)
	}
	if ctx.Err() == nil {
		// The index of jobs holds words of what has been deleted, until it is brought up to date.
		err = errors.Join(err, jobs.Index(ctx, p.DB, p.Settings().Zone))
		eventIDs := func(tx *store.Tx) error { return relay.DeleteEventIDs(tx, cutoff(relay.EventIDsKept)) }
		err = errors.Join(err, s.trash(), p.DB.Write(ctx, eventIDs)) // each is worth doing if the others fail
	}
	if s.total > 0 {
		detail := audit.Detail{}
		for kind, n := range s.gone {
			detail[kind] = n
		}
		err = errors.Join(err, p.DB.Write(context.WithoutCancel(ctx), func(tx *store.Tx) error {
			return audit.Append(tx, bySystem, Action, "", detail)
		}))
	}
	return errors.Join(err, p.DB.Shrink(ctx))
}

func (s *sweep) trash() (errs error) {
	for _, m := range module.Each[module.TrashEmptier](s.Modules) {
		dropped, err := m.EmptyTrash(s.Host, s.cutoff(s.ages.Trash))
		s.count("trash", dropped)
		errs = errors.Join(errs, err)
	}
	return errs
}

// Schema is the package's tables.
//
//go:embed migrations
var Schema embed.FS

const (
	// drift is how far the two clocks may part within one period.
	drift = time.Minute
	// maxCountedGap is how much of a gap between two periods counts towards an age. It lets a machine
	// that is switched off each night be pruned on time.
	maxCountedGap = day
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

func readHistory(q store.Querier) (history, error) {
	return store.All(q, (*period).fields, selectPeriods)
}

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
			gap := min(max(h[i-1].start.Sub(p.end), -maxCountedGap), maxCountedGap)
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
