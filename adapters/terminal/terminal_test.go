package terminal

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/channel/markup"
)

var (
	console = channel.Place{Chat: "console", Direct: true}
	card    = channel.Message{To: console, Text: channel.Plain("May I?"), Actions: []channel.Action{
		{Label: "Approve", Command: "approve A", Tone: channel.Positive}, {Label: "Reject", Command: "reject A"},
	}}
)

func open(t *testing.T, stdin io.Reader, stdout io.Writer) *adapter {
	s := Kind.Settings()
	require.NoError(t, s.Check())
	a, err := s.Open(channel.Env{Name: "terminal", Stdin: stdin, Stdout: stdout})
	require.NoError(t, err)
	return a.(*adapter)
}

type inbox struct {
	channel.Inbox
	events []channel.Event
}

func (*inbox) Alive() {}

func (in *inbox) Accept(_ context.Context, b channel.Batch) error {
	in.events = append(in.events, b.Events...)
	return nil
}

// hear runs the adapter to the end of its input.
func hear(t *testing.T, a *adapter) (events []string) {
	var in inbox
	require.NoError(t, a.Run(t.Context(), &in))
	for _, e := range in.events {
		events = append(events, string(e.Kind)+" "+e.Text)
	}
	return events
}

func send(t *testing.T, a *adapter, m channel.Message) channel.Ref {
	ref, err := a.Send(t.Context(), m)
	require.NoError(t, err)
	return ref
}

func failureOf(t *testing.T, err error) channel.Failure {
	var e *channel.Error
	require.ErrorAs(t, err, &e)
	assert.NotEmpty(t, e.Remedy)
	return e.Failure
}

func TestASession(t *testing.T) {
	var out strings.Builder
	a := open(t, strings.NewReader("1\n 4 \r\n\n5\n+3\n/help"), &out)
	ref := send(t, a, card)
	require.NoError(t, a.Acknowledge(t.Context(), channel.Event{}, "Approved."))
	verdict := channel.Message{Text: markup.Parse("**Done**, see [the log](https://example.com).\n```sh\nls\n```\n> ok")}
	require.NoError(t, a.Edit(t.Context(), ref, verdict))
	require.NoError(t, a.Edit(t.Context(), ref, verdict))
	require.NoError(t, a.Edit(t.Context(), a.ref("before-the-restart"), card))
	assert.Equal(t, `
╭─ Countersign · message 1
│ May I?
╰─ [1] Approve  [2] Reject
   Type a number and press Enter.
· Approved.

╭─ Countersign · update to message 1
│ Done, see the log (https://example.com).
│
│   ls
│
│ > ok
╰─

╭─ Countersign · update to an earlier message
│ May I?
╰─ [3] Approve  [4] Reject
   Type a number and press Enter.
`, out.String())
	assert.Equal(t, []string{"posted 1", "pressed reject A", "posted 5", "posted +3", "posted /help"}, hear(t, a))
}

func TestANumberReadBeforeItsButtonPressesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := open(t, strings.NewReader("1\n"), io.Discard)
		a.keyboard.lines()
		time.Sleep(time.Second)
		send(t, a, card)
		assert.Equal(t, []string{"posted 1"}, hear(t, a))
	})
}

func TestButtonsOutliveChatter(t *testing.T) {
	a := open(t, strings.NewReader("1\n"), io.Discard)
	send(t, a, card)
	for range maxRemembered + 1 {
		send(t, a, channel.Message{To: console, Text: channel.Plain("news")})
	}
	assert.Len(t, a.history.recent, maxRemembered)
	assert.Equal(t, []string{"pressed approve A"}, hear(t, a))
}

func TestAnOverlongLineIsRefusedWhole(t *testing.T) {
	var out strings.Builder
	longest := strings.Repeat("a", maxLineBytes)
	a := open(t, strings.NewReader(longest+"\n"+longest+longest+"b\nnext\n"), &out)
	assert.Equal(t, []string{"posted " + longest, "posted next"}, hear(t, a))
	assert.Contains(t, out.String(), "over 64 KiB and was not sent")
}

func TestIDsDifferAcrossRestarts(t *testing.T) {
	ids := map[string]bool{}
	for range 2 {
		var in inbox
		a := open(t, strings.NewReader("hello\n"), io.Discard)
		require.NoError(t, a.Run(t.Context(), &in))
		ids[in.events[0].ID], ids[send(t, a, card).ID] = true, true
	}
	assert.Len(t, ids, 4)
}

func TestOtherPlacesAreClosed(t *testing.T) {
	a := open(t, strings.NewReader(""), io.Discard)
	for _, to := range []channel.Place{{Chat: "other", Direct: true}, {Chat: "console"}, {Chat: "console", Direct: true, Thread: "1"}} {
		_, err := a.Send(t.Context(), channel.Message{To: to, Text: card.Text})
		assert.Equal(t, channel.ChatClosed, failureOf(t, err))
	}
}

func TestAnEmptyAccountIsRefused(t *testing.T) {
	var e *channel.SettingError
	require.ErrorAs(t, (&settings{}).Check(), &e)
	assert.Equal(t, "account", e.Key)
}

func TestBrokenInputAndOutput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		unread, stdout := io.Pipe()
		a := open(t, iotest.ErrReader(assert.AnError), stdout)
		for range 2 {
			assert.Equal(t, channel.ChannelClosed, failureOf(t, a.Run(t.Context(), &inbox{})))
		}
		for _, want := range []channel.Failure{channel.Cut, channel.NotSent} {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			_, err := a.Send(ctx, card)
			cancel()
			assert.Equal(t, want, failureOf(t, err))
		}
		require.NoError(t, unread.Close())
		for range 2 {
			assert.Equal(t, channel.NotSent, failureOf(t, a.Edit(t.Context(), a.ref("1"), card)))
		}
	})
}

// A change to the channel's table opens it anew, while the old reader of the input lives on.
func TestAReopenedTerminalLosesNoLineAndRepeatsNoNumber(t *testing.T) {
	stdin, keys, err := os.Pipe()
	require.NoError(t, err)
	defer stdin.Close()
	_, err = keys.WriteString("one\ntwo\n")
	require.NoError(t, errors.Join(err, keys.Close()))

	old := open(t, stdin, io.Discard)
	send(t, old, card)
	assert.Equal(t, "one", (<-old.keyboard.lines()).text)

	var out strings.Builder
	next := open(t, stdin, &out)
	send(t, next, card)
	assert.Contains(t, out.String(), "[3] Approve  [4] Reject")
	assert.Equal(t, []string{"posted two"}, hear(t, next))
}

func TestAStatusIsANoteThatTakesNoButtonsNumber(t *testing.T) {
	var screen strings.Builder
	a := open(t, strings.NewReader("1\n"), &screen)
	status := channel.Message{Key: "k", To: console, Text: channel.Plain("Working\nstep 1"), Actions: []channel.Action{{Label: "Stop", Command: "stop r1"}}, Status: true}
	ref := send(t, a, status)
	status.Text, status.Actions = channel.Plain("over"), nil
	require.NoError(t, a.Edit(t.Context(), ref, status))
	assert.Contains(t, screen.String(), "Working step 1 (/stop r1)")
	assert.NotContains(t, screen.String(), "over")
	assert.Equal(t, []string{"posted 1"}, hear(t, a))
}
