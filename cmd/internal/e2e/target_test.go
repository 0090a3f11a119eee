package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
)

// targetAnswer is the body of each of the target's responses.
const targetAnswer = "release 42 is live"

// A target is the service that agents call with http_request.
type target struct {
	*httptest.Server
	// hang leaves calls unanswered until their client has gone.
	hang atomic.Bool

	mu       sync.Mutex
	received []call
}

type call struct{ Method, Path, Body string }

func newTarget(t *testing.T) *target {
	s := &target{}
	s.Server = httptest.NewServer(s)
	t.Cleanup(s.Close)
	return s
}

func (s *target) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // a call that is cut short counts too
	s.mu.Lock()
	s.received = append(s.received, call{r.Method, r.URL.Path, string(body)})
	s.mu.Unlock()
	if s.hang.Load() {
		<-r.Context().Done()
		return
	}
	_, _ = io.WriteString(w, targetAnswer)
}

func (s *target) host() string { return s.Listener.Addr().String() }

func (s *target) calls() []call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.received)
}
