package admin

import (
	"context"
	"log/slog"
	"sync/atomic"

	"countersign/store"
)

// An errand is work that a page sets going, and that may outlast the request. One runs at a time.
type errand struct{ running atomic.Bool }

// start returns the channel for the outcome, or nil if the errand is running already. A failure is logged under that message.
func (e *errand) start(ctx context.Context, failure string, work func(context.Context) error) <-chan error {
	if !e.running.CompareAndSwap(false, true) {
		return nil
	}
	outcome := make(chan error, 1)
	go func() {
		err := store.CatchPanic(func() error { return work(ctx) })
		if err != nil && ctx.Err() == nil {
			slog.Error(failure, "error", err)
		}
		e.running.Store(false)
		outcome <- err
	}()
	return outcome
}

func (e *errand) isRunning() bool { return e.running.Load() }
