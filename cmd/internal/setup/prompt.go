package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"countersign/channel/markup"
	"countersign/store/text"
)

const (
	maxAnswerBytes = 64 << 10
	// maxTries ends a question that a stream of wrong answers would repeat for ever.
	maxTries = 20
	// terminalLineBytes is where a terminal silently cuts a line.
	terminalLineBytes = 4095
)

// ErrStopped means that no further answer will come.
var ErrStopped = errors.New("the set-up stopped")

// A Prompter asks questions, and reads one line for each. It never reads ahead, so the rest
// of the input is left for the service.
type Prompter struct {
	in       *os.File
	out      io.Writer
	terminal bool
}

// NewPrompter returns a prompter for a terminal or a pipe.
func NewPrompter(in *os.File, out io.Writer) *Prompter {
	return &Prompter{in: in, out: out, terminal: term.IsTerminal(int(in.Fd()))}
}

// Say prints a line.
func (p *Prompter) Say(format string, args ...any) {
	fmt.Fprintln(p.out, markup.Visible(fmt.Sprintf(format, args...)))
}

// Choose asks for one of the choices. The person need only type its start.
func (p *Prompter) Choose(ctx context.Context, question, fallback string, choices ...string) (choice string, err error) {
	err = p.insist(ctx, question, fallback, func(answer string) error {
		matches := slices.DeleteFunc(slices.Clone(choices), func(c string) bool { return !strings.HasPrefix(c, strings.ToLower(answer)) })
		if answer == "" || len(matches) != 1 {
			return errors.New("answer one of: " + strings.Join(choices, ", "))
		}
		choice = matches[0]
		return nil
	})
	return choice, err
}

// insist asks until take accepts the answer.
func (p *Prompter) insist(ctx context.Context, question, fallback string, take func(string) error) error {
	return repeat(func() (bool, error) {
		answer, err := p.ask(ctx, question, fallback)
		if err != nil {
			return true, err
		}
		return p.accepted(take(answer)), nil
	})
}

// accepted reports whether problem is nil, and prints it if it is not.
func (p *Prompter) accepted(problem error) bool {
	if problem != nil {
		p.Say("That did not work: %v", problem)
	}
	return problem == nil
}

func repeat(try func() (done bool, err error)) error {
	for range maxTries {
		if done, err := try(); done || err != nil {
			return err
		}
	}
	return fmt.Errorf("%w after %s that did not work", ErrStopped, text.Count(maxTries, "answer"))
}

func (p *Prompter) ask(ctx context.Context, question, fallback string) (string, error) {
	if fallback != "" {
		question += " [" + fallback + "]"
	}
	answer, err := p.read(ctx, question, p.terminal)
	return cmp.Or(strings.TrimSpace(answer), fallback), err
}

// AskHidden turns the echo off before it asks, so that nothing pasted at once is shown.
func (p *Prompter) AskHidden(ctx context.Context, question string) (string, error) {
	if p.terminal {
		fd := int(p.in.Fd())
		before, err := unix.IoctlGetTermios(fd, unix.TCGETS)
		if err != nil {
			return "", err
		}
		quiet := *before
		quiet.Lflag &^= unix.ECHO
		if err := unix.IoctlSetTermios(fd, unix.TCSETS, &quiet); err != nil {
			return "", err
		}
		defer func() { _ = unix.IoctlSetTermios(fd, unix.TCSETS, before) }() // it fails only if the terminal is gone
	}
	return p.read(ctx, question, false)
}

func (p *Prompter) read(ctx context.Context, question string, echoed bool) (string, error) {
	fmt.Fprint(p.out, markup.Visible(question)+": ")
	var line string
	done := make(chan error, 1)
	go func() {
		var err error
		line, err = readLine(p.in)
		done <- err
	}()
	select {
	case <-ctx.Done():
		fmt.Fprintln(p.out)
		return "", ErrStopped
	case err := <-done:
		if err != nil || !echoed {
			fmt.Fprintln(p.out)
		}
		if p.terminal && len(line) >= terminalLineBytes {
			return "", errors.New("this is too long for a terminal's line, and was cut; pipe it in instead")
		}
		return line, err
	}
}

func readLine(in io.Reader) (string, error) {
	var line []byte
	for next := make([]byte, 1); len(line) <= maxAnswerBytes; line = append(line, next[0]) {
		switch _, err := io.ReadFull(in, next); {
		case err == nil && next[0] == '\n', errors.Is(err, io.EOF) && len(line) > 0:
			return strings.TrimSuffix(string(line), "\r"), nil
		case err != nil:
			return "", fmt.Errorf("%w, as the input ended", ErrStopped)
		}
	}
	return "", fmt.Errorf("%w at an answer of over %d KiB", ErrStopped, maxAnswerBytes>>10)
}
