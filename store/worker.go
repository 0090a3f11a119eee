package store

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"
)

const (
	// Timers stand still while a machine is suspended, and ignore a change of the clock.
	longestSleep     = time.Minute
	firstErrorPause  = 250 * time.Millisecond
	longestErrorWait = 30 * time.Second
	otherWritersPoll = 400 * time.Millisecond
)

// A Topic names a kind of work that a commit can create.
type Topic string

type sleepers struct {
	mu      sync.Mutex
	byTopic map[Topic][]chan struct{}
}

// Work calls step now, after each wake of the topic, and at the time that step last
// returned (never, if zero), until ctx ends. A step that fails is logged and repeated.
// Since step reads what to do from the database, a lost wake loses no work.
func (db *DB) Work(ctx context.Context, topic Topic, step func(context.Context) (time.Time, error)) {
	woken := db.sleepers.add(topic)
	defer db.sleepers.remove(topic, woken)
	pause := firstErrorPause
	for ctx.Err() == nil {
		var next time.Time
		err := Contain(func() (err error) {
			next, err = step(ctx)
			return err
		})
		if err != nil && ctx.Err() == nil {
			slog.Error("a worker failed and will try again", "worker", topic, "error", err)
			Sleep(ctx, pause)
			pause = min(2*pause, longestErrorWait)
			continue
		}
		pause = firstErrorPause
		var due <-chan time.Time
		if !next.IsZero() {
			due = time.After(min(time.Until(next), longestSleep))
		}
		select {
		case <-woken:
		case <-due:
		case <-ctx.Done():
		}
	}
}

// WorkInTx is [DB.Work] for a step that is one transaction.
func (db *DB) WorkInTx(ctx context.Context, topic Topic, step func(*Tx) (time.Time, error)) {
	db.Work(ctx, topic, func(ctx context.Context) (next time.Time, err error) {
		err = db.Write(ctx, func(tx *Tx) (err error) {
			next, err = step(tx)
			return err
		})
		return next, err
	})
}

// Insist is [DB.Write] for the record of something that has happened already: it tries
// at least once, and again for as long as ctx lives and the fault is the machine's.
func (db *DB) Insist(ctx context.Context, change func(*Tx) error) error {
	for pause := firstErrorPause; ; pause = min(2*pause, longestErrorWait) {
		err := db.Write(context.WithoutCancel(ctx), change)
		if err == nil || !transient(err) {
			return err
		}
		slog.Error("the database refused a write, which will be tried again", "error", err)
		if !Sleep(ctx, pause) {
			return err
		}
	}
}

// Wake wakes the topic's workers.
func (db *DB) Wake(topic Topic) { db.sleepers.wake(func(t Topic) bool { return t == topic }) }

// WakeAll wakes every worker.
func (db *DB) WakeAll() { db.sleepers.wake(func(Topic) bool { return true }) }

// WatchOtherWriters wakes every worker soon after another process commits, until ctx
// ends. It is how the service learns of what the CLI did.
func (db *DB) WatchOtherWriters(ctx context.Context) {
	var seen int64
	for {
		var version int64
		err := db.alone(ctx, func(tx *Tx) (err error) {
			// On the writer's connection this changes only with others' commits.
			version, err = Value[int64](tx, `PRAGMA data_version`)
			return err
		})
		if err != nil || version != seen {
			seen = version
			db.WakeAll()
		}
		if !Sleep(ctx, otherWritersPoll) {
			return
		}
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

func (s *sleepers) add(topic Topic) chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byTopic == nil {
		s.byTopic = map[Topic][]chan struct{}{}
	}
	woken := make(chan struct{}, 1)
	s.byTopic[topic] = append(s.byTopic[topic], woken)
	return woken
}

func (s *sleepers) remove(topic Topic, woken chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byTopic[topic] = slices.DeleteFunc(s.byTopic[topic], func(c chan struct{}) bool { return c == woken })
}

func (s *sleepers) wake(wanted func(Topic) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for topic, sleeping := range s.byTopic {
		if !wanted(topic) {
			continue
		}
		for _, woken := range sleeping {
			select {
			case woken <- struct{}{}:
			default:
			}
		}
	}
}
