package channeltest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
)

const (
	// waitLimit bounds every wait. Only a failing case waits that long.
	waitLimit = 30 * time.Second
	// stopLimit is how soon Run must return once it is canceled.
	stopLimit = 5 * time.Second
	// pause comes between two calls of Run, and between two looks at a condition.
	pause = 20 * time.Millisecond
)

// A harness plays the core for one case.
type harness struct {
	t       *testing.T
	adapter channel.Adapter
	remote  Remote
	inbox   *inbox
	direct  channel.Place
	// stop cancels Run and waits for it.
	stop func()
}

func newHarness(t *testing.T, adapter channel.Adapter, remote Remote) *harness {
	h := &harness{
		t: t, adapter: adapter, remote: remote, stop: func() {},
		inbox:  &inbox{cursors: map[string]string{}},
		direct: channel.Place{Chat: remote.Account(), Direct: true},
	}
	t.Cleanup(func() {
		h.stop()
		for _, err := range h.inbox.snapshot().runErrors {
			h.checkSecrecy(err)
		}
	})
	return h
}

// need returns of as a T, or skips the case.
func need[T any](h *harness, of any) T {
	h.t.Helper()
	capability, ok := of.(T)
	if !ok {
		h.t.Skipf("%T is no %v", of, reflect.TypeFor[T]())
	}
	return capability
}

func (h *harness) ctx() context.Context {
	ctx, cancel := context.WithTimeout(h.t.Context(), waitLimit)
	h.t.Cleanup(cancel)
	return ctx
}

// start calls Run, and again after every error.
func (h *harness) start() {
	ctx, cancel := context.WithCancel(h.t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for {
			err := h.adapter.Run(ctx, h.inbox)
			if ctx.Err() != nil {
				return
			}
			h.inbox.ended(err)
			if err == nil || !wait(ctx, pause) {
				return
			}
		}
	}()
	h.stop = func() {
		cancel()
		select {
		case <-done:
		case <-time.After(stopLimit):
			h.t.Errorf("Run did not return within %v of being canceled", stopLimit)
		}
	}
}

// listen starts Run and returns once a message has come through, as an adapter may
// ignore what was said before it first connected.
func (h *harness) listen() {
	h.t.Helper()
	h.start()
	var next time.Time
	h.await("a first message", func(r record) bool {
		if !r.greeted && time.Now().After(next) {
			h.remote.Say(h.direct, greeting)
			next = time.Now().Add(25 * pause)
		}
		return r.greeted
	})
}

func (h *harness) await(what string, done func(record) bool) record {
	h.t.Helper()
	ctx := h.ctx()
	for {
		r := h.inbox.snapshot()
		if done(r) {
			return r
		}
		if !wait(ctx, pause) {
			h.t.Fatalf("waited in vain for %s\nevents: %+v\nRun last returned: %v", what, r.events, r.runErrors[max(0, len(r.runErrors)-1):])
		}
	}
}

// event waits for the event with that text.
func (h *harness) event(text string) channel.Event {
	h.t.Helper()
	match := func(e channel.Event) bool { return e.Text == text }
	r := h.await(fmt.Sprintf("the event %q", text), func(r record) bool { return slices.ContainsFunc(r.events, match) })
	return r.events[slices.IndexFunc(r.events, match)]
}

// expectEvents waits for the last text, and checks that exactly these were accepted.
func (h *harness) expectEvents(texts ...string) []channel.Event {
	h.t.Helper()
	h.event(texts[len(texts)-1])
	events := h.inbox.snapshot().events
	var got []string
	for _, e := range events {
		got = append(got, e.Text)
	}
	require.Equal(h.t, texts, got, "each event comes in order, and under one id of its own")
	return events
}

func message(to channel.Place, text channel.Text, actions ...channel.Action) channel.Message {
	return channel.Message{Key: rand.Text(), To: to, Text: text, Actions: actions}
}

// paced repeats a request for as long as the service asks it to wait.
func (h *harness) paced(request func(context.Context) error) error {
	ctx := h.ctx()
	for {
		err := request(ctx)
		h.checkSecrecy(err)
		if e := classify(err); e.Failure != channel.NotSent || e.RetryAfter <= 0 || !wait(ctx, e.RetryAfter) {
			return err
		}
	}
}

func (h *harness) trySend(m channel.Message) (ref channel.Ref, err error) {
	err = h.paced(func(ctx context.Context) error {
		ref, err = h.adapter.Send(ctx, m)
		return err
	})
	return ref, err
}

// send delivers m, and returns it as the person sees it.
func (h *harness) send(m channel.Message) Post {
	h.t.Helper()
	ref, err := h.trySend(m)
	require.NoError(h.t, err)
	return h.post(m.To, ref)
}

func (h *harness) post(at channel.Place, ref channel.Ref) Post {
	h.t.Helper()
	require.NotEmpty(h.t, ref.ID, "a delivered message has an id")
	posts := h.remote.Posts(at)
	i := slices.IndexFunc(posts, func(p Post) bool { return p.Ref == ref })
	require.GreaterOrEqual(h.t, i, 0, "no post %+v at %+v, which has %+v", ref, at, posts)
	return posts[i]
}

func (h *harness) checkSecrecy(err error) {
	if faults, ok := h.remote.(Faults); ok && err != nil {
		all := fmt.Sprintf("%v %+v %+v", err, err, classify(err).Problem)
		assert.NotContains(h.t, all, faults.Credential(), "an error holds the credential")
	}
}

// classify reads an error as the core does. It is the zero Error for nil.
func classify(err error) channel.Error {
	if e, ok := errors.AsType[*channel.Error](err); ok {
		return *e
	}
	if err != nil {
		return channel.Error{Failure: channel.Cut}
	}
	return channel.Error{}
}

// visibleText returns a post's text without the zero-width spaces that disarm markup, and
// without the white space at its ends, which services trim.
func visibleText(p Post) string { return strings.TrimSpace(strings.ReplaceAll(p.Text, "\u200B", "")) }

// wait reports whether ctx outlived d.
func wait(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
