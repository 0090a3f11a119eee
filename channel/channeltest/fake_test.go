package channeltest

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
)

func TestFakeConforms(t *testing.T) {
	Run(t, func(*testing.T) (channel.Adapter, Remote) {
		f := NewFake()
		return f, f
	})
}

func TestFakeWithThreadsConforms(t *testing.T) {
	Run(t, func(*testing.T) (channel.Adapter, Remote) {
		f := NewFake()
		return f.WithThreads(), f
	})
}

func TestFakeWithFinderAndFaultsConforms(t *testing.T) {
	Run(t, func(*testing.T) (channel.Adapter, Remote) {
		f := &faulty{finder: finder{NewFake()}}
		return f, f
	})
}

// faulty builds Faults from the Fake's hooks.
type faulty struct {
	finder
	outage atomic.Pointer[error]
}

func (*faulty) Credential() string { return "s3cret" }

func (f *faulty) FailNextSend(fault Fault) {
	f.OnSend(func(channel.Message) (bool, error) {
		f.OnSend(nil)
		return fault == CutAfterPost, map[Fault]error{
			RateLimit:     &channel.Error{Failure: channel.NotSent, RetryAfter: time.Second},
			Unavailable:   &channel.Error{Failure: channel.ServerError},
			CutAfterPost:  &channel.Error{Failure: channel.Cut},
			CutBeforePost: errors.New("connection reset"),
		}[fault]
	})
}

func (f *faulty) SetDown(down bool)       { f.fail(down, channel.NotSent) }
func (f *faulty) SetRevoked(revoked bool) { f.fail(revoked, channel.ChannelClosed) }

func (f *faulty) fail(on bool, failure channel.Failure) {
	var err error
	if on {
		err = fakeError(failure, "outage", "The service is away.")
	}
	f.outage.Store(&err)
	f.FailRun(err)
	f.OnSend(func(channel.Message) (bool, error) { return !on, err })
}

func (f *faulty) Find(ctx context.Context, m channel.Message) (channel.Ref, error) {
	if err := f.outage.Load(); err != nil && *err != nil {
		return channel.Ref{}, *err
	}
	return f.finder.Find(ctx, m)
}

func TestFakeRunUnderAFakeClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, in := NewFake(), &inbox{}
		f.Limits.Silence = time.Minute
		done := make(chan error, 1)
		go func() { done <- f.Run(t.Context(), in) }()
		time.Sleep(65 * time.Second)
		assert.Equal(t, 3, in.snapshot().alive)

		f.Hang(true)
		f.Emit(channel.Event{Text: "hello"})
		time.Sleep(time.Hour)
		assert.Equal(t, record{alive: 3}, in.snapshot())

		f.Hang(false)
		synctest.Wait()
		r := in.snapshot()
		assert.Equal(t, 4, r.alive)
		require.Len(t, r.events, 1)
		assert.Equal(t, channel.Posted, r.events[0].Kind)
		assert.NotEmpty(t, r.events[0].ID)

		f.FailRun(assert.AnError)
		assert.ErrorIs(t, <-done, assert.AnError)
		assert.ErrorIs(t, f.Run(t.Context(), in), assert.AnError)
	})
}

func TestFakeRepeatsAKeyOnlyWithoutFinder(t *testing.T) {
	f := NewFake()
	m := message(f.Room(), channel.Plain("hello"))
	for i, adapter := range []channel.Adapter{f.WithFinder(), f.WithFinder(), f} {
		_, err := adapter.Send(t.Context(), m)
		require.NoError(t, err)
		assert.Len(t, f.Posts(m.To), max(1, i))
	}
	assert.NotImplements(t, (*channel.Finder)(nil), f)
}

func TestFakeEditsAndStalePresses(t *testing.T) {
	f := NewFake()
	ref, err := f.Send(t.Context(), card(f.Room()))
	require.NoError(t, err)
	shown := f.Posts(f.Room())
	verdict := message(f.Room(), channel.Plain("Done."))

	f.OnEdit(func(channel.Ref) error { return assert.AnError })
	require.ErrorIs(t, f.Edit(t.Context(), ref, verdict), assert.AnError)
	assert.Equal(t, shown, f.Posts(f.Room()))

	f.OnEdit(nil)
	require.NoError(t, f.Edit(t.Context(), ref, verdict))
	f.PressAs("2002", shown[0], "Reject")
	require.Len(t, f.queue, 1)
	assert.Equal(t, "reject K7Q2", f.queue[0].Text)
	assert.Equal(t, "2002", f.queue[0].Account)
	assert.Panics(t, func() { f.Press(shown[0], "Maybe") })
}

func TestFakeRefusesWhatAServiceWould(t *testing.T) {
	f := NewFake()
	for _, m := range []channel.Message{
		{Text: channel.Plain(string(make([]byte, 4097)))},
		{Text: channel.Plain("a"), Actions: []channel.Action{{Command: string(make([]byte, 65))}}},
	} {
		_, err := f.Send(t.Context(), m)
		assert.Equal(t, channel.Refused, classify(err).Failure)
	}
}

func TestFakeRecordsCourtesies(t *testing.T) {
	f, menu := NewFake(), []channel.Command{{Name: "help"}}
	require.NoError(t, errors.Join(
		f.Acknowledge(t.Context(), channel.Event{}, "Approved."),
		f.Typing(t.Context(), f.Room(), true),
		f.SetCommands(t.Context(), menu),
	))
	assert.Equal(t, []string{"Approved."}, f.Notes())
	assert.True(t, f.IsTyping(f.Room()))
	assert.Equal(t, menu, f.Commands())
}
