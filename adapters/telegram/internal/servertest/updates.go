package servertest

import (
	"context"
	"encoding/json"
	"slices"
	"time"
)

const (
	messageLifetime = 24 * time.Hour
	pressLifetime   = 150 * time.Second
	maxPollWait     = 50 * time.Second
	repeatWindow    = 3 * time.Second
	// rivalDelay is how long after a poll starts to wait the second poller displaces it.
	rivalDelay = 50 * time.Millisecond

	displacedByPoller = "terminated by other getUpdates request; make sure that only one bot instance is running"
)

// A PollMode is a way for getUpdates to behave.
type PollMode int

// The modes of [Server.SetPollMode].
const (
	// PollsNormal is the default.
	PollsNormal PollMode = iota
	// PollsHang leaves polls unanswered until the client gives up or the mode changes.
	PollsHang
	// PollsContested plays a second poller: every poll that has to wait gets a 409.
	PollsContested
	// PollsInstant answers at once, whatever timeout was asked for.
	PollsInstant
	// PollsThrottled adds Telegram's rule for fast repeats: the same offset within three
	// seconds waits at least that long, and within half a second gets one update.
	PollsThrottled
)

type queued struct {
	id      int64
	body    json.RawMessage
	expires time.Time
}

// A queue holds the bot's updates until a poll confirms them.
type queue struct {
	nextID  int64
	pending []queued
	history []queued
	again   []queued // offered once more, whatever the offset
	allowed []string
	webhook string
	mode    PollMode
	skew    time.Duration

	changed    chan struct{} // closed and replaced at every change
	waiting    *waiter
	lastOffset int64
	lastPoll   time.Time
}

// A waiter is the poll in progress.
type waiter struct{ interrupted *reply }

func (q *queue) now() time.Time { return time.Now().Add(q.skew) }

func (q *queue) wake() {
	close(q.changed)
	q.changed = make(chan struct{})
}

func (q *queue) interrupt(with *reply) {
	if q.waiting != nil {
		q.waiting.interrupted = with
		q.waiting = nil
		q.wake()
	}
}

// add queues an update, unless the last allowed_updates excludes its kind.
func (q *queue) add(kind string, payload any) {
	if len(q.allowed) == 0 || slices.Contains(q.allowed, kind) {
		q.force(kind, payload)
	}
}

func (q *queue) force(kind string, payload any) {
	lifetime := messageLifetime
	if kind == "callback_query" {
		lifetime = pressLifetime
	}
	u := queued{id: q.nextID, body: encode(object{"update_id": q.nextID, kind: payload}), expires: q.now().Add(lifetime)}
	q.nextID++
	q.pending = append(q.pending, u)
	q.history = append(q.history, u)
	q.wake()
}

func (q *queue) confirm(offset int64) {
	switch {
	case offset < 0:
		q.pending = q.pending[max(0, len(q.pending)+int(offset)):]
	case offset <= q.nextID+10: // one further ahead is ignored as stale
		q.pending = slices.DeleteFunc(q.pending, func(u queued) bool { return u.id < offset })
	}
}

func (q *queue) expire() {
	now := q.now()
	q.pending = slices.DeleteFunc(q.pending, func(u queued) bool { return now.After(u.expires) })
}

func (q *queue) offer(limit int) []json.RawMessage {
	q.expire()
	bodies := []json.RawMessage{}
	all := slices.Concat(q.again, q.pending)
	for _, u := range all[:min(limit, len(all))] {
		bodies = append(bodies, u.body)
	}
	q.again = q.again[min(limit, len(q.again)):]
	return bodies
}

// begin applies a poll's parameters, and returns how long it may wait and for how many.
func (q *queue) begin(r *Request) (wait time.Duration, limit int) {
	var allowed []string
	if json.Unmarshal([]byte(r.Params["allowed_updates"]), &allowed) == nil {
		q.allowed = allowed
	}
	offset := r.number("offset")
	q.confirm(offset)
	wait, limit = min(time.Duration(r.number("timeout"))*time.Second, maxPollWait), 100
	if n := r.number("limit"); n > 0 && n < 100 {
		limit = int(n)
	}
	since := time.Since(q.lastPoll)
	if q.mode == PollsThrottled && offset == q.lastOffset && since < repeatWindow {
		wait = max(wait, repeatWindow)
		if since < time.Second/2 {
			limit = 1
		}
	}
	q.lastOffset, q.lastPoll = offset, time.Now()
	return wait, limit
}

func (s *Server) getUpdates(ctx context.Context, r *Request) reply {
	defer s.lock()()
	q := &s.queue
	if s.faults.revoked {
		return *unauthorized()
	}
	if q.webhook != "" {
		return *conflict("can't use getUpdates method while webhook is active; use deleteWebhook to delete the webhook first")
	}
	if ctx.Err() != nil {
		// The last request of a killed client must not displace its successor's first.
		return reply{}
	}
	q.interrupt(conflict(displacedByPoller))
	me := &waiter{}
	q.waiting = me
	defer func() {
		if q.waiting == me {
			q.waiting = nil
		}
	}()
	wait, limit := q.begin(r)
	for started := time.Now(); ctx.Err() == nil; {
		if me.interrupted != nil {
			return *me.interrupted
		}
		pause := maxPollWait
		if q.mode != PollsHang {
			waited := time.Since(started)
			if updates := q.offer(limit); len(updates) > 0 || waited >= wait || q.mode == PollsInstant {
				return success(updates)
			}
			pause = wait - waited
			if q.mode == PollsContested {
				if pause = rivalDelay - waited; pause <= 0 {
					return *conflict(displacedByPoller)
				}
			}
		}
		s.awaitChange(ctx, pause)
	}
	return reply{}
}

// awaitChange releases the mutex while it waits.
func (s *Server) awaitChange(ctx context.Context, atMost time.Duration) {
	changed := s.queue.changed
	s.mu.Unlock()
	defer s.mu.Lock()
	select {
	case <-changed:
	case <-ctx.Done():
	case <-time.After(atMost):
	}
}

// SetPollMode changes how polls behave, including one that is waiting.
func (s *Server) SetPollMode(mode PollMode) {
	defer s.lock()()
	s.queue.mode = mode
	s.queue.wake()
}

// SetWebhook makes polls fail with 409 until it is called with "". Updates are kept, and
// the address is never contacted.
func (s *Server) SetWebhook(address string) {
	defer s.lock()()
	s.queue.webhook = address
	if address != "" {
		s.queue.interrupt(conflict("terminated by setWebhook request"))
	}
}

// Polling reports whether a poll is waiting.
func (s *Server) Polling() bool {
	defer s.lock()()
	return s.queue.waiting != nil
}

// Unconfirmed returns how many updates the bot has yet to confirm or be offered again.
func (s *Server) Unconfirmed() int {
	defer s.lock()()
	s.queue.expire()
	return len(s.queue.pending) + len(s.queue.again)
}

// LastUpdateID returns the id of the newest update. The first one is 100.
func (s *Server) LastUpdateID() int64 {
	defer s.lock()()
	return s.queue.nextID - 1
}

// Reoffer puts an earlier update in the next answer to a poll, even if it was confirmed.
func (s *Server) Reoffer(id int64) {
	s.t.Helper()
	defer s.lock()()
	i := slices.IndexFunc(s.queue.history, func(u queued) bool { return u.id == id })
	if i < 0 {
		s.t.Fatalf("telegramtest: there was no update %d", id)
	}
	s.queue.again = append(s.queue.again, s.queue.history[i])
	s.queue.wake()
}

// ResetUpdateIDs sets the next update's id, as Telegram does after a quiet week.
func (s *Server) ResetUpdateIDs(next int64) {
	defer s.lock()()
	s.queue.nextID = next
}

// Inject queues an update whose field kind holds the JSON payload, whatever the bot
// asked for.
func (s *Server) Inject(kind, payload string) {
	s.t.Helper()
	if !json.Valid([]byte(payload)) {
		s.t.Fatalf("telegramtest: the payload is not JSON: %s", payload)
	}
	defer s.lock()()
	s.queue.force(kind, json.RawMessage(payload))
}

// Elapse ages all waiting updates and presses. A press can be answered for 15 seconds
// and fetched for 150; other updates last a day.
func (s *Server) Elapse(d time.Duration) {
	defer s.lock()()
	s.queue.skew += d
}
