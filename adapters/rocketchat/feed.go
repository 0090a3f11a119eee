package rocketchat

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"strconv"
	"time"

	"countersign/channel"
)

// The keys of the cursors. Times are in epoch milliseconds.
const (
	firstTryKey = "first-try" // our time at the first start, until the server's clock is known
	startKey    = "start"     // the server's time at the first start
	listedKey   = "listed"    // the server's time when the bot's rooms were last listed
	roomKey     = "room:"     // and a room's id: its position
)

// maxFirstWait guards against a clock that was set after the first try.
const maxFirstWait = 24 * time.Hour

// A roomState is the state of one joined room during one connection.
type roomState struct {
	position
	id     string
	name   string    // for people
	since  timestamp // nothing older is reported
	unsure bool      // since may be earlier than the bot's joining

	// A room is behind until it has been caught up. Meanwhile its position stays.
	behind   bool
	due      time.Time
	failures int
	held     []message
}

// A feed turns the stream and the catch-up into events, once each and in order. It
// lasts for one connection, and is used by one goroutine.
type feed struct {
	api    *client
	rooms  *directory
	log    *slog.Logger
	retry  time.Duration
	in     channel.Inbox
	reader *reader

	stored        map[string]string // the cursors when the connection began
	firstTry      time.Time
	start, listed timestamp
	joined        map[string]*roomState
	listDue       time.Time // zero unless the rooms need listing again
	listNotBefore time.Time
}

// A received message came from the stream, if it is live, or else from a catch-up.
type received struct {
	message
	live bool
}

func openFeed(ctx context.Context, a *adapter, in channel.Inbox) (*feed, error) {
	now := time.Now()
	stored, err := in.Cursors(ctx)
	if err != nil {
		return nil, fmt.Errorf("read cursors: %w", err)
	}
	at := func(key string) timestamp {
		ms, _ := strconv.ParseInt(stored[key], 10, 64)
		return timestamp(ms)
	}
	f := &feed{
		api: a.api, rooms: a.rooms, log: a.log, retry: a.timing.retry, in: in, stored: map[string]string{}, joined: map[string]*roomState{},
		firstTry: at(firstTryKey).time(), start: at(startKey), listed: at(listedKey),
	}
	maps.Copy(f.stored, stored)
	if waited := now.Sub(f.firstTry); f.start == 0 && (waited < 0 || waited > maxFirstWait) {
		f.firstTry = now
		return f, f.store(ctx, nil, map[string]string{firstTryKey: fmt.Sprint(timestampOf(now))})
	}
	return f, nil
}

func (f *feed) store(ctx context.Context, events []channel.Event, cursors map[string]string) error {
	if len(events) == 0 && len(cursors) == 0 {
		return nil
	}
	if err := f.in.Accept(ctx, channel.Batch{Events: events, Cursors: cursors}); err != nil {
		return fmt.Errorf("store events: %w", err)
	}
	return nil
}

// follow catches up, then reports live messages until something fails.
func (f *feed) follow(ctx context.Context, live <-chan liveMessage, pongs <-chan struct{}) error {
	me, err := f.rooms.self(ctx)
	if err != nil {
		return err
	}
	f.reader = newReader(f.api, f.rooms, me)
	if err := f.list(ctx); err != nil {
		return err
	}
	if err := f.catchUp(ctx); err != nil {
		return err
	}
	f.in.Alive()
	for err == nil {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-pongs:
			f.in.Alive()
		case m := <-live:
			err = f.receive(ctx, m.message)
		case <-f.nextWork():
			err = f.work(ctx)
		}
	}
	return err
}

func (f *feed) nextWork() <-chan time.Time {
	next := f.listDue
	for _, w := range f.joined {
		if w.behind && (next.IsZero() || w.due.Before(next)) {
			next = w.due
		}
	}
	if next.IsZero() {
		return nil
	}
	return time.After(time.Until(next))
}

func (f *feed) work(ctx context.Context) error {
	if !f.listDue.IsZero() && !f.listDue.After(time.Now()) {
		if err := f.list(ctx); err != nil {
			return err
		}
	}
	return f.catchUp(ctx)
}

func (f *feed) receive(ctx context.Context, m message) error {
	if moves := f.reader.joins(m) || f.reader.leaves(m) || m.System == renamed; moves || f.joined[m.Room] == nil {
		// Listing finds a new room, and its catch-up then fetches this message too.
		if !moves && time.Now().Before(f.listNotBefore) {
			f.listDue = f.listNotBefore
			return nil
		}
		if err := f.list(ctx); err != nil {
			return err
		}
		if f.joined[m.Room] == nil {
			f.listNotBefore = time.Now().Add(10 * f.retry)
			f.listDue = f.listNotBefore
			return nil
		}
		if err := f.catchUp(ctx); err != nil {
			return err
		}
	}
	w := f.joined[m.Room]
	if w.behind && w.failures < maxHeldFailures && len(w.held) < maxHeld {
		w.held = append(w.held, m)
		return nil
	}
	return f.report(ctx, append(w.release(), received{m, true}), nil)
}

func (w *roomState) release() []received {
	var out []received
	for _, m := range w.held {
		out = append(out, received{m, true})
	}
	w.held = nil
	return out
}

// list learns which rooms the bot is in, and since when.
func (f *feed) list(ctx context.Context) error {
	began := time.Now()
	subs, err := f.rooms.list(ctx)
	if err != nil {
		if transient(err) {
			return err
		}
		return f.api.fail(catchUpFailed, err.Error())
	}
	cursors := map[string]string{}
	if f.start == 0 {
		f.start = f.api.serverTime(f.firstTry)
		cursors[startKey], cursors[firstTryKey] = fmt.Sprint(f.start), ""
	}
	joined := make(map[string]*roomState, len(subs))
	for _, sub := range subs {
		w := f.joined[sub.Room]
		if w == nil {
			w = &roomState{id: sub.Room, since: f.start, behind: true, due: began}
			if json.Unmarshal([]byte(f.stored[roomKey+w.id]), &w.position) != nil {
				// The room was not in the last list, so the bot has joined since.
				w.position = position{Through: max(f.start, f.listed)}
				cursors[roomKey+w.id] = w.String()
			}
			if w.Left != 0 {
				w.Left = 0
				cursors[roomKey+w.id] = w.String()
			}
		}
		w.name = "@" + cmp.Or(sub.Name, w.id)
		// A direct chat has no history from before the bot was in it.
		if sub.Type != directRoom {
			w.name = "#" + cmp.Or(sub.Name, w.id)
			w.since, w.unsure = max(w.since, sub.Joined), sub.Joined == 0
		}
		joined[w.id] = w
	}
	for id, w := range f.joined {
		if joined[id] == nil {
			f.stored[roomKey+id] = w.String() // in case the bot comes back
		}
	}
	f.joined, f.listDue, f.listed = joined, time.Time{}, f.api.serverTime(began)
	cursors[listedKey] = fmt.Sprint(f.listed)
	f.expireLeftRooms(cursors)
	return f.store(ctx, nil, cursors)
}

// report stores the new ones among the messages, together with their rooms' positions.
func (f *feed) report(ctx context.Context, messages []received, caughtUp []*roomState) error {
	var fresh []message
	latest := map[*roomState]timestamp{}
	for _, s := range messages {
		w := f.joined[s.Room]
		if w.unsure && f.reader.joins(s.message) {
			w.since = max(w.since, s.Sent)
		}
		latest[w] = max(latest[w], s.Updated, s.Sent.minus(maxSkew))
		f.reader.note(s.message)
		if f.reader.fromPerson(s.message) && w.markSeen(s.message) && postedSince(s.message, w.since, s.live) {
			fresh = append(fresh, s.message)
		}
	}
	for _, w := range caughtUp {
		w.behind, w.failures = false, 0
	}
	cursors := map[string]string{}
	for w, through := range latest {
		if w.behind {
			through = 0
		}
		before := w.Through
		w.advance(through)
		// The bot's own posts also advance a position, but that alone is stored only once it has moved by an overlap.
		if len(fresh) > 0 || len(caughtUp) > 0 || w.Through.minus(overlap) > before {
			cursors[roomKey+w.id] = w.String()
		}
	}
	return f.store(ctx, f.reader.events(ctx, fresh), cursors)
}
