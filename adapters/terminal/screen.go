package terminal

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/term"

	"countersign/channel"
)

// maxColumns keeps lines easy to read in a wide window.
const maxColumns = 100

// A screen prints one thing at a time.
type screen struct {
	out  io.Writer
	lock chan struct{} // full while something is being printed
}

func newScreen(out io.Writer) *screen { return &screen{out, make(chan struct{}, 1)} }

// print takes the lock before it calls render, so that numbers appear in order.
// It returns when ctx ends, even if nobody reads the output.
func (s *screen) print(ctx context.Context, render func(layout) string) error {
	if ctx.Err() != nil {
		return outputError(channel.NotSent, ctx.Err())
	}
	select {
	case s.lock <- struct{}{}:
	case <-ctx.Done():
		return outputError(channel.NotSent, ctx.Err())
	}
	text := render(s.layout())
	done := make(chan error, 1)
	go func() {
		done <- channel.Contain(func() error { return s.write(text) })
		<-s.lock
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return outputError(channel.Cut, ctx.Err())
	}
}

func (s *screen) write(text string) error {
	if text == "" {
		return nil
	}
	switch n, err := io.WriteString(s.out, text); {
	case err == nil:
		return nil
	case n == 0:
		return outputError(channel.NotSent, err)
	default:
		return outputError(channel.Cut, err)
	}
}

// layout is worked out each time, as the window may have been resized.
func (s *screen) layout() layout {
	file, ok := s.out.(interface{ Fd() uintptr })
	if !ok || !term.IsTerminal(int(file.Fd())) {
		return layout{}
	}
	l := layout{colour: os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb", columns: 80}
	if columns, _, err := term.GetSize(int(file.Fd())); err == nil && columns > 0 {
		l.columns = min(columns, maxColumns)
	}
	return l
}

func outputError(failure channel.Failure, cause error) error {
	return &channel.Error{Failure: failure, Problem: channel.Problem{
		Code:   "terminal-output-failed",
		Cause:  fmt.Sprintf("Standard output does not take the message (%v).", cause),
		Remedy: "Check that the terminal is open and not paused, or that the output is being read.",
	}}
}

// maxRemembered bounds the messages whose buttons work. Those without buttons are
// forgotten first.
const maxRemembered = 1000

// history knows what recent messages say, and which numbers are live.
type history struct {
	mu       sync.Mutex
	messages int
	buttons  int
	recent   []shown // oldest first
}

type shown struct {
	id      string
	digest  [sha256.Size]byte
	at      time.Time
	choices []choice
}

// A choice is a button with its number.
type choice struct {
	channel.Action
	number string
}

func (h *history) nextMessage() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.messages++
	return h.messages
}

// show records that the message reads as m, retires its numbers and gives out new ones.
func (h *history) show(id string, m channel.Message) []choice {
	h.forget(id)
	h.mu.Lock()
	defer h.mu.Unlock()
	var choices []choice
	for _, action := range m.Actions {
		h.buttons++
		choices = append(choices, choice{action, strconv.Itoa(h.buttons)})
	}
	if len(h.recent) == maxRemembered {
		i := max(0, slices.IndexFunc(h.recent, func(s shown) bool { return len(s.choices) == 0 }))
		h.recent = slices.Delete(h.recent, i, i+1)
	}
	h.recent = append(h.recent, shown{id, digest(m), time.Now(), choices})
	return choices
}

func (h *history) shows(id string, m channel.Message) bool {
	want := digest(m)
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.ContainsFunc(h.recent, func(s shown) bool { return s.id == id && s.digest == want })
}

func (h *history) forget(id string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.recent = slices.DeleteFunc(h.recent, func(s shown) bool { return s.id == id })
}

// button finds the live button with that number. One that appeared after the number
// was read cannot have been meant.
func (h *history) button(number string, readAt time.Time) (id, command string, ok bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.recent {
		for _, c := range s.choices {
			if c.number == number && !s.at.After(readAt) {
				return s.id, c.Command, true
			}
		}
	}
	return "", "", false
}

func digest(m channel.Message) [sha256.Size]byte {
	return sha256.Sum256(fmt.Appendf(nil, "%q %q", m.Text, m.Actions))
}
