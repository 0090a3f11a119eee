package servertest

import (
	"time"

	"countersign/channel"
)

// These are somewhat looser than Telegram's guidance, so that a client that keeps to it
// is not refused when a busy machine bunches its requests.
var (
	chatRate    = channel.Rate{Count: 4, Per: 2 * time.Second}
	groupRate   = channel.Rate{Count: 22, Per: 55 * time.Second}
	overallRate = channel.Rate{Count: 40, Per: 700 * time.Millisecond}
)

// A flood limits sends and edits.
type flood struct {
	off  bool
	sent []time.Time
}

// admit counts one request to the chat, or refuses it.
func (f *flood) admit(c *chat) *reply {
	wait := time.Until(c.limitedUntil)
	if !f.off {
		wait = max(wait, waitFor(chatRate, c.sent), waitFor(overallRate, f.sent))
		if !c.direct() {
			wait = max(wait, waitFor(groupRate, c.sent))
		}
	}
	if wait > 0 {
		return tooManyRequests(wait)
	}
	now := time.Now()
	c.sent, f.sent = append(c.sent, now), append(f.sent, now)
	return nil
}

func waitFor(rate channel.Rate, sent []time.Time) time.Duration {
	if len(sent) < rate.Count {
		return 0
	}
	return rate.Per - time.Since(sent[len(sent)-rate.Count])
}

// SetFloodLimits switches the flood limits on or off.
func (s *Server) SetFloodLimits(on bool) {
	defer s.lock()()
	s.flood.off = !on
}

// RateLimit answers sends and edits in one chat with 429 for the time given, counted
// from now, with what is left of it as retry_after. It works with flood limits off too.
func (s *Server) RateLimit(chatID string, d time.Duration) {
	s.t.Helper()
	defer s.lock()()
	s.mustChat(chatID).limitedUntil = time.Now().Add(d)
}
