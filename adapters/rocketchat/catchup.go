package rocketchat

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"countersign/channel"
)

const (
	parallelSyncs = 4
	// passTimeout bounds one round of catching up. Rooms that it did not reach go next.
	passTimeout = 20 * time.Second
	// maxHeldFailures is after how many failed catch-ups a room's live messages are no longer held back to
	// keep them in order.
	maxHeldFailures = 3
	// warnAfter is after how many failed catch-ups, which take about half a minute, the operators are
	// told.
	warnAfter = 6
	// maxRoomsNamed is how many rooms a warning lists.
	maxRoomsNamed = 5
	maxHeld       = 1000
	maxPause      = 5 * time.Minute
)

type syncResult struct {
	*roomState
	messages []message
	err      error
	tried    bool
}

// fetch asks for the changes in every room that is due.
func (f *feed) fetch(ctx context.Context) []syncResult {
	var results []syncResult
	for _, w := range f.joined {
		if w.behind && !w.due.After(time.Now()) {
			results = append(results, syncResult{roomState: w})
		}
	}
	slices.SortFunc(results, func(a, b syncResult) int { return cmp.Or(a.due.Compare(b.due), cmp.Compare(b.Through, a.Through)) })
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	var workers sync.WaitGroup
	slots := make(chan struct{}, parallelSyncs)
	for i := range results {
		slots <- struct{}{}
		if ctx.Err() != nil {
			break
		}
		r := &results[i]
		r.tried = true
		workers.Go(func() {
			r.err = channel.Contain(func() (err error) {
				r.messages, err = f.api.changes(ctx, r.id, max(r.Through, r.since).minus(overlap))
				return err
			})
			<-slots
		})
	}
	workers.Wait()
	return slices.DeleteFunc(results, func(r syncResult) bool { return !r.tried })
}

// catchUp reports what the rooms that are behind have missed. It fails only if the
// whole channel is affected, and not just one room.
func (f *feed) catchUp(ctx context.Context) error {
	results := f.fetch(ctx)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	var (
		missed   []received
		caughtUp []*roomState
		stuck    []syncResult
		broken   int
	)
	for _, r := range results {
		switch {
		case closesChannel(r.err):
			return r.err
		case r.err != nil:
			if f.postpone(r.roomState, r.err) {
				broken++
				if r.failures == warnAfter {
					stuck = append(stuck, r)
				}
			}
			if broken > 1 && broken == len(f.joined) {
				return f.api.fail(catchUpFailed, r.err.Error())
			}
			if r.failures >= maxHeldFailures {
				missed = append(missed, r.release()...)
			}
			continue
		}
		for _, m := range slices.Backward(r.messages) {
			if r.unsure && f.reader.joins(m) {
				r.since = max(r.since, m.Sent)
			}
			missed = append(missed, received{m, false})
		}
		missed = append(missed, r.release()...)
		caughtUp = append(caughtUp, r.roomState)
	}
	slices.SortStableFunc(missed, func(a, b received) int { return cmp.Compare(a.happened(), b.happened()) })
	if err := f.report(ctx, missed, caughtUp); err != nil || len(stuck) == 0 {
		return err
	}
	return f.store(ctx, []channel.Event{f.warning(stuck)}, nil)
}

// warning has the same id for as long as the same rooms are stuck at the same positions,
// so that a reconnection does not repeat it.
func (f *feed) warning(stuck []syncResult) channel.Event {
	slices.SortFunc(stuck, func(a, b syncResult) int { return cmp.Compare(a.id, b.id) })
	var positions, names []string
	for _, r := range stuck {
		positions, names = append(positions, fmt.Sprint(r.id, " ", r.Through)), append(names, r.name)
	}
	if len(names) > maxRoomsNamed {
		names = append(names[:maxRoomsNamed], fmt.Sprint(len(names)-maxRoomsNamed, " more"))
	}
	return channel.Event{
		ID: fmt.Sprintf("stuck-%x", sha256.Sum256([]byte(strings.Join(positions, " ")))), Kind: channel.Warning,
		Problem: f.api.fail(roomsStuck, strings.Join(names, ", ")+": "+cmp.Or(faultOf(stuck[0].err).detail, "no reason given")).public.Problem,
	}
}

// postpone sets the room's next catch-up, and reports whether the server is at fault.
func (f *feed) postpone(w *roomState, err error) bool {
	if is(err, rateLimited) {
		w.due = time.Now().Add(faultOf(err).public.RetryAfter)
		return false
	}
	// This is store.Backoff, which an adapter may not import.
	w.due = time.Now().Add(min(f.retry<<min(w.failures, 16), maxPause))
	w.failures++
	f.log.Warn("cannot fetch a room's missed messages; will try again", "room", w.id, "cause", err.Error())
	return failure(err) != channel.ChatClosed
}
