package terminal

import (
	"context"
	"fmt"
	"io"
	"os"

	"golang.org/x/term"

	"countersign/channel"
)

// maxColumns keeps lines easy to read in a wide window.
const maxColumns = 100

// A screen prints one thing at a time.
type screen struct {
	out  io.Writer
	turn chan struct{} // full while something is being printed
}

func newScreen(out io.Writer) *screen { return &screen{out, make(chan struct{}, 1)} }

// print waits for its turn before it calls render, so that numbers appear in order.
// It returns when ctx ends, even if nobody reads the output.
func (s *screen) print(ctx context.Context, render func(layout) string) error {
	if ctx.Err() != nil {
		return outputError(channel.NotSent, ctx.Err())
	}
	select {
	case s.turn <- struct{}{}:
	case <-ctx.Done():
		return outputError(channel.NotSent, ctx.Err())
	}
	text := render(s.layout())
	done := make(chan error, 1)
	go func() {
		done <- channel.Contain(func() error { return s.write(text) })
		<-s.turn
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
