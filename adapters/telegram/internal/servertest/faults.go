package servertest

import (
	"net/http"
	"strings"
	"time"

	"countersign/channel"
	"countersign/channel/channeltest"
)

type faults struct {
	revoked     bool
	unavailable bool
	next        []channeltest.Fault
	pick        func(Request) channeltest.Fault
	scripted    map[string][]reply // by method, in lower case
	removed     map[string]bool
}

// SetRevoked makes every call fail with 401, a waiting poll too, or ends that.
func (s *Server) SetRevoked(revoked bool) {
	defer s.lock()()
	s.faults.revoked = revoked
	if revoked {
		s.queue.interrupt(unauthorized())
	}
}

// SetUnavailable makes every send and edit fail with a proxy's 503, or ends that.
func (s *Server) SetUnavailable(on bool) {
	defer s.lock()()
	s.faults.unavailable = on
}

// FailNextSend queues a fault for the next post of any kind that has none.
func (s *Server) FailNextSend(f channeltest.Fault) {
	defer s.lock()()
	s.faults.next = append(s.faults.next, f)
}

// OnSend has pick choose the fault, or "" for none, of each post of any kind
// that has no other. Calls may overlap; pick may block and use the server. Nil ends it.
func (s *Server) OnSend(pick func(Request) channeltest.Fault) {
	defer s.lock()()
	s.faults.pick = pick
}

// RefuseNext makes the next call of a method fail with a Bot API error.
func (s *Server) RefuseNext(method string, status int, description string) {
	s.AnswerNext(method, status, string(refusal(status, description, nil).body))
}

// AnswerNext makes the next call of a method do nothing and get exactly this answer.
func (s *Server) AnswerNext(method string, status int, body string) {
	defer s.lock()()
	method = strings.ToLower(method)
	s.faults.scripted[method] = append(s.faults.scripted[method], reply{status: status, body: []byte(body)})
}

// RemoveMethods makes the server lack these methods.
func (s *Server) RemoveMethods(methods ...string) {
	defer s.lock()()
	for _, method := range methods {
		s.faults.removed[strings.ToLower(method)] = true
	}
}

func (s *Server) scriptedReply(method string) (reply, bool) {
	defer s.lock()()
	if s.faults.removed[method] {
		return *methodNotFound(), true
	}
	waiting := s.faults.scripted[method]
	if len(waiting) == 0 {
		return reply{}, false
	}
	s.faults.scripted[method] = waiting[1:]
	return waiting[0], true
}

func (s *Server) sendWithFaults(r *Request, send func(*Request) reply) reply {
	fault := s.chooseFault(r)
	defer s.lock()()
	switch fault {
	case channeltest.RateLimit:
		return *tooManyRequests(time.Second)
	case channeltest.Unavailable:
		return unavailable()
	case channeltest.CutBeforePost:
		return reply{}
	case channeltest.CutAfterPost:
		send(r)
		return reply{}
	default:
		return send(r)
	}
}

func (s *Server) chooseFault(r *Request) channeltest.Fault {
	var fault channeltest.Fault
	s.mu.Lock()
	pick := s.faults.pick
	if s.faults.unavailable {
		fault = channeltest.Unavailable
	} else if len(s.faults.next) > 0 {
		fault, s.faults.next = s.faults.next[0], s.faults.next[1:]
	}
	s.mu.Unlock()
	if fault == "" && pick != nil {
		return pick(*r)
	}
	return fault
}

func unavailable() reply {
	return reply{status: http.StatusServiceUnavailable, body: []byte("<html><body><h1>503 Service Unavailable</h1></body></html>")}
}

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
