package relay

import (
	"context"
	"sync"
	"time"

	"countersign/channel"
	"countersign/store"
)

const (
	// maxConcurrentSends is per channel. Each chat has one send under way at most.
	maxConcurrentSends = 64
	// queueLife is how long the order of the waiting chats is reused, as a query after each send would
	// cost more than the send. A new card can be passed over for that long.
	queueLife = 50 * time.Millisecond
)

// A sender decides whose turn it is on one channel. Its step is a transaction, so that a
// message's claim can share the commit that queues it.
type sender struct {
	*Conn
	attempts  sync.WaitGroup
	recovered bool
	// queue holds the chats that still wait for a send, in their order as of queuedAt.
	queue    []waitingChat
	queuedAt time.Time
	// claimed holds the attempts that start once the step has committed. They count as running.
	claimed []*attempt

	mu      sync.Mutex // guards the rest
	overall window
	chats   map[string]*window
	// behind means that a row was left waiting, so the end of an attempt must wake the sender.
	behind bool
}

func newSender(c *Conn) *sender {
	return &sender{Conn: c, overall: window{rates: c.traits.Pace.Overall}, chats: map[string]*window{}}
}

func (s *sender) run(ctx context.Context) {
	sends, cutSends := context.WithCancel(context.WithoutCancel(ctx))
	defer cutSends()
	s.db.WorkInTx(ctx, senderTopic(s.name), func(tx *store.Tx) (time.Time, error) {
		if !s.recovered {
			if err := s.recoverInterrupted(tx, ""); err != nil {
				return time.Time{}, err
			}
		}
		tx.AfterCommit(func() {
			for _, a := range s.claimed {
				s.attempts.Go(func() { s.send(sends, a) })
			}
			s.recovered, s.claimed = true, nil
		})
		return s.dispatch(tx)
	})
	defer time.AfterFunc(shutdownGrace, cutSends).Stop()
	s.attempts.Wait()
}

type waitingChat struct {
	chat   string
	direct bool
	// more means that it has several rows waiting.
	more bool
}

// dispatch claims a row in every chat that may have a send, and returns when the next may.
func (s *sender) dispatch(tx *store.Tx) (time.Time, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, undone := range s.claimed { // the last step did not commit
		lane := s.chats[undone.row.To.Place.Chat]
		lane.running, lane.sending = lane.running-1, false
		s.overall.running--
	}
	s.claimed = nil
	now := time.Now()
	if at, free := s.hasRoom(now); !free {
		s.behind = true
		return at, nil
	}
	if len(s.queue) > 0 && now.Sub(s.queuedAt) < queueLife {
		if next, err := s.claimQueued(tx, now); err != nil || len(s.queue) > 0 {
			return next, err
		}
	}
	var err error
	s.queue, err = store.All(tx, func(w *waitingChat) []any { return []any{&w.chat, &w.direct, &w.more} },
		`SELECT chat, direct, count(*) > 1 FROM outbox WHERE state = 'pending' AND channel = ?
		 GROUP BY chat ORDER BY min((bulk << 48) + id)`, s.name)
	s.queuedAt, s.behind = now, false
	if err != nil || len(s.queue) == 0 {
		return time.Time{}, err
	}
	for chat, w := range s.chats {
		if w.forget(now) {
			delete(s.chats, chat)
		}
	}
	return s.claimQueued(tx, now)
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

// claimQueued claims a row in each queued chat while the limits allow, and returns when to look again.
func (s *sender) claimQueued(tx *store.Tx, now time.Time) (next time.Time, err error) {
	known, err := loadFaults(tx)
	if err != nil {
		return next, err
	}
	for ; len(s.queue) > 0; s.queue = s.queue[1:] {
		if at, free := s.hasRoom(now); !free {
			s.behind = true
			return store.Earliest(next, at), nil
		}
		w := s.queue[0]
		lane := s.chatWindow(w)
		at, ok := lane.readyAt()
		if !ok || lane.sending {
			s.behind = true
			continue
		}
		if held := known.pausedUntil(s.name, w.chat); held.After(at) {
			at = held
		}
		if at.After(now) {
			next, s.behind = store.Earliest(next, at), true // a delivery can end a pause
			continue
		}
		switch a, err := s.claim(tx, w.chat); {
		case err != nil:
			// A faulty row holds up its own chat only. A fault of the database fails the commit.
			next = store.Earliest(next, now.Add(maxBackoff))
			if err := s.unclaimable(w, err).record(tx); err != nil {
				return next, err
			}
		case a != nil:
			lane.running, lane.sending = lane.running+1, true
			s.overall.running++
			s.claimed, s.behind = append(s.claimed, a), s.behind || w.more
		}
	}
	return next, nil
}

func (s *sender) unclaimable(w waitingChat, cause error) fault {
	return fault{Channel: s.name, Side: oneChat, Place: channel.Place{Chat: w.chat, Direct: w.direct}, Problem: channel.Problem{
		Code: "outbox-failed", Cause: "The next message cannot be taken from the database: " + cause.Error() + ".",
		Remedy: "Run `countersign doctor`, and restore a backup if the database is damaged.",
	}}
}

func (s *sender) chatWindow(w waitingChat) *window {
	if s.chats[w.chat] == nil {
		s.chats[w.chat] = &window{rates: s.traits.Pace.Room}
		if w.direct {
			s.chats[w.chat].rates = s.traits.Pace.Direct
		}
	}
	return s.chats[w.chat]
}

func (s *sender) send(ctx context.Context, a *attempt) {
	chat := a.row.To.Place.Chat
	// The chat waits until the outcome is recorded, or later messages would overtake it.
	for err := a.run(ctx); err != nil; {
		s.log.Error("a delivery could not be recorded", "chat", chat, "error", err)
		if !store.Sleep(ctx, maxBackoff) {
			break
		}
		err = s.db.Write(ctx, func(tx *store.Tx) error { return s.recoverInterrupted(tx, chat) })
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.chats[chat].sending = false
	s.finish(chat)
}

// finish ends a request in the chat. Its caller holds the lock.
func (s *sender) finish(chat string) {
	s.chats[chat].end(time.Now())
	s.overall.end(time.Now())
	if s.behind {
		s.db.Wake(senderTopic(s.name))
	}
}

// inSpareTime makes a request that counts towards the flood limits, if those have room to spare and no message
// waits for the chat. It reports whether it did. A message that comes meanwhile does not wait for the request.
func (s *sender) inSpareTime(at channel.Place, request func()) (bool, error) {
	waiting, err := store.Value[bool](s.db, `SELECT EXISTS (SELECT 1 FROM outbox WHERE state = 'pending' AND channel = ? AND chat = ?)`, s.name, at.Chat)
	if err != nil || waiting {
		return false, err
	}
	s.mu.Lock()
	lane, now := s.chatWindow(waitingChat{chat: at.Chat, direct: at.Direct}), time.Now()
	spare := !lane.sending && lane.hasSpare(now) && s.overall.hasSpare(now)
	if spare {
		lane.running++
		s.overall.running++
	}
	s.mu.Unlock()
	if !spare {
		return false, nil
	}
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.finish(at.Chat)
	}()
	request()
	return true, nil
}
