package relay

import (
	"context"
	"sync"
	"time"

	"countersign/store"
)

// maxConcurrentSends is per channel. Each chat has one send under way at most.
const maxConcurrentSends = 64

// A sender decides whose turn it is on one channel.
type sender struct {
	*Link
	attempts  sync.WaitGroup
	recovered bool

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
	waiting, err := store.All(s.db, func(w *waitingChat) []any { return []any{&w.chat, &w.direct} },
		`SELECT chat, direct FROM outbox WHERE state = 'pending' AND channel = ?
		 GROUP BY chat ORDER BY min((bulk << 48) + id)`, s.name)
	if err != nil || len(waiting) == 0 {
		return time.Time{}, err
	}
	known, err := loadTroubles(s.db)
	if err != nil {
		return time.Time{}, err
	}
	now := time.Now()
	for chat, w := range s.chats {
		if w.forget(now) {
			delete(s.chats, chat)
		}
	}
	var next time.Time
	for _, w := range waiting {
		at, ok := s.overall.readyAt()
		if !ok || s.overall.running >= maxConcurrentSends {
			break
		}
		if at.After(now) {
			return store.Earliest(next, at), nil
		}
		lane := s.lane(w)
		if at, ok = lane.readyAt(); !ok || lane.running > 0 {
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
