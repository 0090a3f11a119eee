package store

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"
)

const (
	// longestSleep is short because timers stand still while a machine is suspended, and ignore a change
	// of the clock.
	longestSleep     = time.Minute
	firstErrorWait   = 250 * time.Millisecond
	longestErrorWait = 30 * time.Second
)

// A Topic names a kind of work that a commit can create.
type Topic string

type worker struct {
	topic Topic
	woken chan struct{}
	// inTx means that each step is one transaction.
	inTx bool
	// busySince is zero while the worker sleeps, and failingSince is zero after a step that succeeded.
	// workerSet.mu guards both.
	busySince, failingSince time.Time
}

type workerSet struct {
	mu      sync.Mutex
	workers []*worker
	before  func(context.Context)
}

// Work calls step now, after each wake of the topic, and at the time that step last
// returned (never, if zero), until ctx ends. A step that fails is logged and repeated.
// Since step reads what to do from the database, a lost wake loses no work.
func (db *DB) Work(ctx context.Context, topic Topic, step func(context.Context) (time.Time, error)) {
	db.work(ctx, &worker{topic: topic}, step)
}

func (db *DB) work(ctx context.Context, w *worker, step func(context.Context) (time.Time, error)) {
	db.workers.add(w)
	defer db.workers.remove(w)
	failures := 0
	for ctx.Err() == nil {
		var next time.Time
		err := CatchPanic(func() (err error) {
			db.workers.begin(ctx, w)
			next, err = step(ctx)
			return err
		})
		db.workers.end(w, err)
		if err != nil && ctx.Err() == nil {
			slog.Error("a worker failed and will try again", "worker", w.topic, "error", err)
			Sleep(ctx, Backoff(failures, firstErrorWait, longestErrorWait))
			failures++
			continue
		}
		failures = 0
		var due <-chan time.Time
		if !next.IsZero() {
			due = time.After(min(time.Until(next), longestSleep))
		}
		select {
		case <-w.woken:
		case <-due:
		case <-ctx.Done():
		}
	}
}

// WorkInTx is [DB.Work] for a step that is one transaction.
func (db *DB) WorkInTx(ctx context.Context, topic Topic, step func(*Tx) (time.Time, error)) {
	db.work(ctx, &worker{topic: topic, inTx: true}, func(ctx context.Context) (next time.Time, err error) {
		err = db.Write(ctx, func(tx *Tx) (err error) {
			next, err = step(tx)
			return err
		})
		return next, err
	})
}

// WriteRetry is [DB.Write] for recording something that has happened already. It tries at least once, and
// repeats after a [Fault] for as long as ctx lives.
func (db *DB) WriteRetry(ctx context.Context, change func(*Tx) error) error {
	for failures := 0; ; failures++ {
		err := db.Write(context.WithoutCancel(ctx), change)
		if err == nil || !transient(err) {
			return err
		}
		slog.Error("the database refused a write, which will be tried again", "error", err)
		if !Sleep(ctx, Backoff(failures, firstErrorWait, longestErrorWait)) {
			return err
		}
	}
}

// Stalled returns the workers that have been in one step for longer than stuckAfter, and
// those whose every step has failed for longer than failingAfter.
func (db *DB) Stalled(stuckAfter, failingAfter time.Duration) (stuck, failing []Topic) {
	db.workers.mu.Lock()
	defer db.workers.mu.Unlock()
	for _, w := range db.workers.workers {
		if !w.busySince.IsZero() && time.Since(w.busySince) > stuckAfter {
			stuck = append(stuck, w.topic)
		}
		if !w.failingSince.IsZero() && time.Since(w.failingSince) > failingAfter {
			failing = append(failing, w.topic)
		}
	}
	return stuck, failing
}

// BeforeSteps has every worker call f before each step, outside any transaction.
func (db *DB) BeforeSteps(f func(context.Context)) {
	db.workers.mu.Lock()
	defer db.workers.mu.Unlock()
	db.workers.before = f
}

// Wake wakes the topic's workers.
func (db *DB) Wake(topic Topic) { db.workers.wake(func(w *worker) bool { return w.topic == topic }) }

// WakeAll wakes every worker.
func (db *DB) WakeAll() { db.workers.wake(func(*worker) bool { return true }) }

// NoticeOtherWriters wakes every worker if another process has committed since the last
// call. It is how the service learns of what the CLI did.
func (db *DB) NoticeOtherWriters(ctx context.Context) {
	var same bool
	err := db.outsideTx(ctx, func(tx *Tx) error {
		// On the writer's connection this changes only with others' commits.
		version, err := Value[int64](tx, `PRAGMA data_version`)
		same, db.othersVersion = version == db.othersVersion, version
		return err
	})
	if err != nil || !same {
		db.WakeAll()
	}
}

// Sleep waits for d, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// Backoff returns how long to wait before a retry: first for attempt 0, twice as long for
// each further attempt, and never more than longest. The caller adds any jitter.
func Backoff(attempt int, first, longest time.Duration) time.Duration {
	attempt = max(attempt, 0)
	if first > longest>>attempt { // compared this way round so that it cannot overflow
		return longest
	}
	return first << attempt
}

// Earliest returns the earliest time that is not zero, or zero.
func Earliest(times ...time.Time) time.Time {
	var earliest time.Time
	for _, t := range times {
		if !t.IsZero() && (earliest.IsZero() || t.Before(earliest)) {
			earliest = t
		}
	}
	return earliest
}

func (s *workerSet) add(w *worker) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w.woken = make(chan struct{}, 1)
	s.workers = append(s.workers, w)
}

func (s *workerSet) remove(w *worker) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.workers = slices.DeleteFunc(s.workers, func(other *worker) bool { return other == w })
}

func (s *workerSet) begin(ctx context.Context, w *worker) {
	s.mu.Lock()
	w.busySince = time.Now()
	before := s.before
	s.mu.Unlock()
	if before != nil {
		before(ctx)
	}
}

func (s *workerSet) end(w *worker, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w.busySince = time.Time{}
	if err == nil {
		w.failingSince = time.Time{}
	} else if w.failingSince.IsZero() {
		w.failingSince = time.Now()
	}
}

// wake wakes the workers that wanted selects, and reports whether there were any.
func (s *workerSet) wake(wanted func(*worker) bool) (found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range s.workers {
		if !wanted(w) {
			continue
		}
		found = true
		select {
		case w.woken <- struct{}{}:
		default:
		}
	}
	return found
}
