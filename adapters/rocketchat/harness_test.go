package rocketchat

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/adapters/rocketchat/internal/servertest"
	"countersign/channel"
)

func open(t *testing.T, url, userID, token string) *adapter {
	t.Helper()
	s := Kind.Settings().(*settings)
	s.URL, s.UserID, s.Token = url, userID, channel.Secret(token)
	a, err := s.Open(channel.Env{Name: "rc"})
	require.NoError(t, err)
	return a.(*adapter)
}

// An inbox drops no repeats, so that tests see every one that the adapter makes.
type inbox struct {
	mu      sync.Mutex
	events  []channel.Event
	cursors map[string]string
	alive   int
	refusal error
}

func (in *inbox) Accept(_ context.Context, b channel.Batch) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.refusal != nil {
		return in.refusal
	}
	in.events = append(in.events, b.Events...)
	maps.Copy(in.cursors, b.Cursors)
	maps.DeleteFunc(in.cursors, func(_, v string) bool { return v == "" })
	return nil
}

func (in *inbox) Cursors(context.Context) (map[string]string, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	return maps.Clone(in.cursors), nil
}

func (in *inbox) Alive() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.alive++
}

func (in *inbox) state() ([]channel.Event, int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.events), in.alive
}

func (in *inbox) refuse(err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.refusal = err
}

// A rig is a server, an adapter and an inbox that outlives restarts.
type rig struct {
	*servertest.Server
	t      *testing.T
	bot    *adapter
	in     *inbox
	alice  channel.Place
	timing timing
	ended  chan error
	stop   func()
	taken  int
}

func newRig(t *testing.T, options ...servertest.Option) *rig {
	t.Parallel()
	srv := servertest.NewServer(t, options...)
	r := &rig{Server: srv, t: t, in: &inbox{cursors: map[string]string{}}, alice: direct(srv.Account())}
	r.bot = open(t, srv.URL+"/", srv.UserID, srv.Token)
	r.timing = r.bot.timing
	r.timing.retry = 5 * time.Millisecond
	return r
}

func direct(userID string) channel.Place { return channel.Place{Chat: userID, Direct: true} }

// launch runs a new adapter, as after a restart of the program.
func (r *rig) launch() {
	bot, ended := open(r.t, r.URL, r.UserID, r.Token), make(chan error, 1)
	bot.timing = r.timing
	ctx, cancel := context.WithCancel(r.t.Context())
	var running sync.WaitGroup
	running.Go(func() { ended <- bot.Run(ctx, r.in) })
	r.bot, r.ended, r.stop = bot, ended, func() { cancel(); running.Wait() }
	r.t.Cleanup(r.stop)
}

func (r *rig) start() {
	r.t.Helper()
	_, before := r.in.state()
	r.launch()
	r.await(func() bool { _, alive := r.in.state(); return alive > before })
}

func (r *rig) await(condition func() bool) {
	r.t.Helper()
	require.Eventually(r.t, condition, 20*time.Second, time.Millisecond)
}

func (r *rig) runError() error {
	r.t.Helper()
	r.await(func() bool { return len(r.ended) > 0 })
	return <-r.ended
}

// news returns the events since its last call. A marker shows that no more are on the way.
func (r *rig) news() []channel.Event {
	r.t.Helper()
	marker := r.SayAs(r.Account(), r.Room(), "marker")
	var events []channel.Event
	r.await(func() bool {
		events, _ = r.in.state()
		return len(events) > 0 && events[len(events)-1].ID == marker
	})
	events, r.taken = events[r.taken:len(events)-1], len(events)
	return events
}

func (r *rig) texts() []string {
	r.t.Helper()
	var texts []string
	for _, e := range r.news() {
		if e.Kind != channel.Warning {
			texts = append(texts, e.Text)
		}
	}
	return texts
}

func (r *rig) only() channel.Event {
	r.t.Helper()
	events := r.news()
	require.Len(r.t, events, 1)
	return events[0]
}

func note(to channel.Place, text string) channel.Message {
	return channel.Message{Key: rand.Text(), To: to, Text: channel.Plain(text)}
}

func card(to channel.Place) channel.Message {
	m := note(to, "Run file_write? Type !approve K7Q2")
	m.Actions = []channel.Action{{Label: "Approve", Command: "approve K7Q2"}, {Label: "Reject", Command: "reject K7Q2"}}
	return m
}

func (r *rig) send(m channel.Message) channel.Ref {
	r.t.Helper()
	ref, err := r.bot.Send(r.t.Context(), m)
	require.NoError(r.t, err)
	return ref
}

func (r *rig) calls(endpoint string) int {
	n := 0
	for _, req := range r.Requests() {
		if strings.HasPrefix(req.Path, "/api/v1/"+endpoint) {
			n++
		}
	}
	return n
}

func failsWith(t *testing.T, err error, want channel.Failure, code string) channel.Error {
	t.Helper()
	var e *channel.Error
	require.ErrorAs(t, err, &e)
	assert.Equal(t, "rocketchat-"+code, e.Code, e.Cause)
	assert.Equal(t, want, e.Failure, e.Cause)
	assert.NotEmpty(t, e.Remedy)
	assert.NotRegexp(t, `\{(table|detail)\}`, e.Cause+e.Remedy)
	return *e
}
