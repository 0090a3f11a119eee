package servertest

import (
	"net/http"
	"strings"
	"time"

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

// FailNextSend queues a fault for the next sendMessage or sendDocument that has none.
func (s *Server) FailNextSend(f channeltest.Fault) {
	defer s.lock()()
	s.faults.next = append(s.faults.next, f)
}

// OnSend has pick choose the fault, or "" for none, of each sendMessage and sendDocument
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
