package relay

import (
	"context"
	"sync"
	"time"

	"countersign/store"
)

const (
	// maxConcurrentSends is per channel. Each chat has one send under way at most.
	maxConcurrentSends = 64
	// lineLife is how long the order of the waiting chats is kept to, as working it out after
	// each send would cost more than the send. It is also how long a new card can be passed over.
	lineLife = 50 * time.Millisecond
)

// A sender decides whose turn it is on one channel.
type sender struct {
	*Link
	attempts  sync.WaitGroup
	recovered bool
	// line holds the chats that were left waiting for room, in their order as of linedUp.
	line    []waitingChat
	linedUp time.Time

	mu      sync.Mutex // guards the windows
	overall window
	chats   map[string]*window
}

func newSender(l *Link) *sender {
	return &sender{Link: l, overall: window{rates: l.traits.Pace.Overall}, chats: map[string]*window{}}
}

func (s *sender) run(ctx context.Context) {
	sends, cutSends := context.WithCancel(context.WithoutCancel(ctx))
	defer cutSends()
	s.db.Work(ctx, senderTopic(s.name), func(ctx context.Context) (time.Time, error) {
		if !s.recovered {
			if err := s.db.Write(ctx, func(tx *store.Tx) error { return s.recoverInterrupted(tx, "") }); err != nil {
				return time.Time{}, err
			}
			s.recovered = true
		}
		return s.dispatch(sends)
	})
	defer time.AfterFunc(shutdownGrace, cutSends).Stop()
	s.attempts.Wait()
}

type waitingChat struct {
	chat   string
	direct bool
}

// dispatch starts a send in every chat that may have one, and returns when the next may.
func (s *sender) dispatch(ctx context.Context) (time.Time, error) {
	// Held from before the reads, so that an attempt which ends meanwhile still counts as
	// running: the hold that it has just recorded may be missing from what is read.
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if at, free := s.hasRoom(now); !free {
		return at, nil
	}
	if len(s.line) > 0 && now.Sub(s.linedUp) < lineLife {
		if next, err := s.serve(ctx, now); err != nil || len(s.line) > 0 {
			return next, err
		}
	}
	var err error
	s.line, err = store.All(s.db, func(w *waitingChat) []any { return []any{&w.chat, &w.direct} },
		`SELECT chat, direct FROM outbox WHERE state = 'pending' AND channel = ?
		 GROUP BY chat ORDER BY min((bulk << 48) + id)`, s.name)
	if s.linedUp = now; err != nil || len(s.line) == 0 {
		return time.Time{}, err
	}
	for chat, w := range s.chats {
		if w.forget(now) {
			delete(s.chats, chat)
		}
	}
	return s.serve(ctx, now)
}

// hasRoom reports whether any send may start. If not, one may at the time returned, or
// if that is zero, when another has ended.
func (s *sender) hasRoom(now time.Time) (time.Time, bool) {
	at, ok := s.overall.readyAt()
	if !ok || s.overall.running >= maxConcurrentSends {
		return time.Time{}, false
	}
	return at, !at.After(now)
}

// serve works off the line for as long as there is room, and returns when to look again.
func (s *sender) serve(ctx context.Context, now time.Time) (next time.Time, err error) {
	known, err := loadTroubles(s.db)
	if err != nil {
		return next, err
	}
	for ; len(s.line) > 0; s.line = s.line[1:] {
		if at, free := s.hasRoom(now); !free {
			return store.Earliest(next, at), nil
		}
		w := s.line[0]
		lane := s.lane(w)
		at, ok := lane.readyAt()
		if !ok || lane.running > 0 {
			continue
		}
		if held := known.holdUntil(s.name, w.chat); held.After(at) {
			at = held
		}
		if at.After(now) {
			next = store.Earliest(next, at)
			continue
		}
		s.start(ctx, w.chat, lane)
	}
	return next, nil
}

func (s *sender) lane(w waitingChat) *window {
	if s.chats[w.chat] == nil {
		s.chats[w.chat] = &window{rates: s.traits.Pace.Room}
		if w.direct {
			s.chats[w.chat].rates = s.traits.Pace.Direct
		}
	}
	return s.chats[w.chat]
}

func (s *sender) start(ctx context.Context, chat string, lane *window) {
	lane.running++
	s.overall.running++
	s.attempts.Go(func() {
		// The chat waits until the row is booked, or later messages would overtake it.
		for err := s.attempt(ctx, chat); err != nil; {
			s.log.Error("a delivery could not be recorded", "chat", chat, "error", err)
			if !store.Sleep(ctx, maxBackoff) {
				break
			}
			err = s.db.Write(ctx, func(tx *store.Tx) error { return s.recoverInterrupted(tx, chat) })
		}
		s.mu.Lock()
		lane.end(time.Now())
		s.overall.end(time.Now())
		s.mu.Unlock()
		s.db.Wake(senderTopic(s.name))
	})
}
