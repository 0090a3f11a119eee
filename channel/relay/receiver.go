package relay

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"countersign/channel"
	"countersign/store"
	"countersign/store/text"
)

const (
	// steadyAfter is how long a connection must last for the backoff to start afresh.
	steadyAfter = 30 * time.Second
	// backlogWait is the longest that work waits for the rest of a backlog.
	backlogWait = time.Second
)

// A receiver keeps an adapter's Run going, and is its [channel.Inbox].
type receiver struct {
	*Conn
	workers *sync.WaitGroup

	firstAlive chan struct{}
	markAlive  func()
	faulty     atomic.Bool
	watchdog   atomic.Pointer[time.Timer]
	acks       chan struct{}
	// backlog is set between the batches of a backlog, whose work is woken only after the last. The timer
	// wakes it anyway after backlogWait.
	backlog atomic.Pointer[time.Timer]
	// lastStranger is when a stranger's message was last logged, so that strangers cannot fill the log.
	lastStranger atomic.Int64
}

func newReceiver(c *Conn, workers *sync.WaitGroup) *receiver {
	r := &receiver{Conn: c, workers: workers, firstAlive: make(chan struct{}), acks: make(chan struct{}, maxAcks)}
	r.markAlive = sync.OnceFunc(func() { close(r.firstAlive) })
	return r
}

// run reconnects for ever. It returns when ctx ends or the adapter has no more events.
func (r *receiver) run(ctx context.Context) {
	r.faulty.Store(true)
	r.record(ctx, func(tx *store.Tx) error { return markConnecting(tx, r.name) })
	for failures := 0; ; failures++ {
		started := time.Now()
		err := r.connect(ctx)
		if err == nil || ctx.Err() != nil {
			return
		}
		if time.Since(started) > steadyAfter {
			failures = 0
		}
		problem := classify(err)
		r.recordFault(ctx, problem)
		if !store.Sleep(ctx, max(backoff(failures), min(problem.RetryAfter, longestPause))) {
			return
		}
	}
}

// connect calls the adapter's Run once, and cancels it if it falls silent.
func (r *receiver) connect(ctx context.Context) error {
	running, cancel := context.WithCancel(ctx)
	defer cancel()
	var silent <-chan time.Time
	if r.traits.Silence > 0 {
		watchdog := time.NewTimer(r.traits.Silence)
		defer watchdog.Stop()
		r.watchdog.Store(watchdog)
		silent = watchdog.C
	}
	ended := make(chan error)
	go func() { ended <- store.CatchPanic(func() error { return r.adapter.Run(running, r) }) }()
	select {
	case err := <-ended:
		return err
	case <-silent:
	}
	stall := &channel.Error{Failure: channel.Cut, Problem: channel.Problem{
		Code:   "no-progress",
		Cause:  "The connection has stalled: nothing has come from the service for " + text.Duration(r.traits.Silence) + ".",
		Remedy: "A new connection is being made. If this lasts, check the network, and any proxy that cuts long requests.",
	}}
	cancel()
	// Recorded first, as a Run that is stuck may not heed its context either.
	r.recordFault(ctx, stall)
	err := <-ended
	r.log.Debug("a stalled connection has ended", "error", err)
	return stall
}

func (r *receiver) recordFault(ctx context.Context, e *channel.Error) {
	r.record(ctx, fault{Channel: r.name, Side: receiving, Blocked: e.Failure == channel.ChannelClosed, Problem: e.Problem}.record)
	r.faulty.Store(true)
}

func (r *receiver) record(ctx context.Context, change func(*store.Tx) error) bool {
	err := r.db.Write(ctx, change)
	if err != nil && ctx.Err() == nil {
		r.log.Error("the channel's health could not be recorded", "error", err)
	}
	return err == nil
}

func (r *receiver) feedWatchdog() {
	if watchdog := r.watchdog.Load(); watchdog != nil {
		watchdog.Reset(r.traits.Silence)
	}
}

func (r *receiver) Alive() {
	r.feedWatchdog()
	if r.faulty.Swap(false) && !r.record(context.Background(), func(tx *store.Tx) error { return receivingAgain(tx, r.name) }) {
		r.faulty.Store(true)
	}
	r.markAlive()
}

func (r *receiver) Cursors(context.Context) (map[string]string, error) {
	return store.One(r.db, func(m *map[string]string) []any { return []any{store.JSON(m)} },
		`SELECT json_group_object(key, value) FROM cursors WHERE channel = ?`, r.name)
}

func (r *receiver) Accept(ctx context.Context, b channel.Batch) error {
	// A long catch-up is progress too.
	r.feedWatchdog()
	err := r.db.Write(ctx, func(tx *store.Tx) error {
		for _, e := range b.Events {
			if err := r.handleEvent(ctx, tx, e, b.More); err != nil {
				return err
			}
		}
		for key, value := range b.Cursors {
			query := `INSERT OR REPLACE INTO cursors VALUES (?1, ?2, ?3)`
			if value == "" {
				query = `DELETE FROM cursors WHERE channel = ?1 AND key = ?2 AND ?3 = ''`
			}
			if err := tx.Exec(query, r.name, key, value); err != nil {
				return err
			}
		}
		return nil
	})
	if !b.More {
		r.endBacklog()
	} else if limit := time.AfterFunc(backlogWait, r.endBacklog); !r.backlog.CompareAndSwap(nil, limit) {
		limit.Stop()
	}
	if err == nil || ctx.Err() != nil {
		return err
	}
	r.log.Error("incoming messages could not be stored", "error", err)
	return &channel.Error{Failure: channel.NotSent, Problem: channel.Problem{
		Code:   "inbox-failed",
		Cause:  "Incoming messages cannot be stored: " + err.Error() + ".",
		Remedy: "Mend the database or its disk. The messages wait on the server meanwhile.",
	}}
}

func (r *receiver) endBacklog() {
	if limit := r.backlog.Swap(nil); limit != nil {
		limit.Stop()
		r.db.WakeAll()
	}
}
