package telegram

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/adapters/telegram/internal/servertest"
	"countersign/channel"
)

const (
	patience = 15 * time.Second
	tick     = 2 * time.Millisecond
)

var direct = channel.Place{Chat: "1001", Direct: true}

// open builds an adapter as the program does, and checks at the end that its log is
// free of the token.
func open(t *testing.T, srv *servertest.Server, changes ...func(*settings)) *adapter {
	t.Helper()
	s := Kind.Settings().(*settings)
	s.Token, s.APIURL = channel.Secret(srv.Token), srv.URL
	for _, change := range changes {
		change(s)
	}
	var logged bytes.Buffer
	a, err := s.Open(channel.Env{Name: "tg", Log: slog.New(slog.NewTextHandler(&logged, nil))})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NotContains(t, logged.String(), secretOf(srv)) })
	return a.(*adapter)
}

func secretOf(srv *servertest.Server) string {
	_, secret, _ := strings.Cut(srv.Token, ":")
	return secret
}

func shortPolls(s *settings) { s.PollTimeout = "1s" }

// start returns a server without flood limits and an adapter for it.
func start(t *testing.T, changes ...func(*settings)) (*servertest.Server, *adapter) {
	t.Helper()
	t.Parallel()
	srv := servertest.NewServer(t)
	srv.SetFloodLimits(false)
	return srv, open(t, srv, changes...)
}

func hello(to channel.Place) channel.Message {
	return channel.Message{To: to, Text: channel.Plain("hello")}
}

func card(to channel.Place) channel.Message {
	return channel.Message{To: to, Text: channel.Plain("May I?"), Actions: []channel.Action{
		{Label: "Approve", Command: "approve K7Q2", Tone: channel.Positive},
		{Label: "Reject", Command: "reject K7Q2", Tone: channel.Negative},
	}}
}

func mustSend(t *testing.T, a *adapter, m channel.Message) channel.Ref {
	t.Helper()
	ref, err := a.Send(t.Context(), m)
	require.NoError(t, err)
	return ref
}

// requireFailure also checks what every error promises: sentences, and no token.
func requireFailure(t *testing.T, srv *servertest.Server, err error, f channel.Failure, code string) channel.Error {
	t.Helper()
	var failed *channel.Error
	require.ErrorAs(t, err, &failed)
	require.Equal(t, code, failed.Code, failed.Cause)
	require.Equal(t, f, failed.Failure)
	assert.Regexp(t, `^[A-Z].*\.$`, failed.Cause)
	assert.Regexp(t, `^[A-Z].*\.$`, failed.Remedy)
	assert.NotContains(t, fmt.Sprintf("%v %#v", err, *failed), secretOf(srv))
	return *failed
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, patience, tick, what)
}

// A run is one call of Run and its inbox, which keeps repeats so that tests see them.
type run struct {
	t      *testing.T
	refuse error
	cancel context.CancelFunc
	done   chan struct{}
	err    error

	mu      sync.Mutex
	events  []channel.Event
	alive   int
	cursors map[string]string
	// batches holds the size of each, which is negative if it announced more.
	batches []int
}

func listen(t *testing.T, a *adapter) *run { return (&run{t: t}).start(a) }

func (r *run) start(a *adapter) *run {
	var ctx context.Context
	ctx, r.cancel = context.WithCancel(r.t.Context())
	done := make(chan struct{})
	r.done = done
	go func() {
		defer close(done)
		r.err = a.Run(ctx, r)
	}()
	r.t.Cleanup(func() { <-r.done })
	return r
}

func (r *run) Accept(_ context.Context, b channel.Batch) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.refuse == nil && b.Cursors != nil {
		r.cursors = b.Cursors
	}
	if r.refuse == nil && (len(b.Events) > 0 || b.Cursors == nil) {
		r.events = append(r.events, b.Events...)
		r.batches = append(r.batches, len(b.Events)*map[bool]int{false: 1, true: -1}[b.More])
	}
	return r.refuse
}

func (r *run) Cursors(context.Context) (map[string]string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.cursors, nil
}

func (r *run) Alive() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.alive++
}

func (r *run) proofs() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.alive
}

func (r *run) seen() []channel.Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.events)
}

// drained returns the events once the server has none left to confirm.
func (r *run) drained(srv *servertest.Server) []channel.Event {
	r.t.Helper()
	eventually(r.t, "every update is confirmed", func() bool { return srv.Unconfirmed() == 0 })
	return r.seen()
}

func (r *run) result() error {
	r.t.Helper()
	select {
	case <-r.done:
	case <-time.After(patience):
		require.FailNow(r.t, "Run did not return")
	}
	return r.err
}
