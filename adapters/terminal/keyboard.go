package terminal

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"countersign/channel"
)

const maxLineBytes = 64 << 10

type line struct {
	text    string
	at      time.Time
	tooLong bool
}

// A keyboard reads lines in a goroutine that outlives each Run, as a read from
// standard input cannot be canceled. The goroutine ends with the input.
type keyboard struct {
	// lines starts the reading. Its channel is closed when the input ends or fails.
	lines  func() <-chan line
	failed atomic.Pointer[channel.Error]
}

func newKeyboard(input io.Reader) *keyboard {
	k := &keyboard{}
	k.lines = sync.OnceValue(func() <-chan line {
		lines := make(chan line)
		go func() {
			defer close(lines)
			var bug *channel.Error
			if errors.As(channel.Contain(func() error { k.read(bufio.NewReaderSize(input, maxLineBytes+1), lines); return nil }), &bug) {
				bug.Failure, bug.Remedy = channel.ChannelClosed, "Start Countersign again; `countersign report` writes what its maintainers need."
				k.failed.Store(bug)
			}
		}()
		return lines
	})
	return k
}

func (k *keyboard) read(input *bufio.Reader, lines chan<- line) {
	for {
		text, err := input.ReadSlice('\n')
		l := line{text: strings.ToValidUTF8(strings.TrimSpace(string(text)), "\uFFFD"), at: time.Now()}
		for errors.Is(err, bufio.ErrBufferFull) {
			l = line{tooLong: true}
			_, err = input.ReadSlice('\n')
		}
		if err != nil && !errors.Is(err, io.EOF) {
			k.failed.Store(&channel.Error{Failure: channel.ChannelClosed, Problem: channel.Problem{
				Code:   "terminal-input-failed",
				Cause:  fmt.Sprintf("Standard input cannot be read (%v).", err),
				Remedy: "Start Countersign again in a terminal, or remove the terminal channel.",
			}})
			return
		}
		if l.text != "" || l.tooLong {
			lines <- l
		}
		if err != nil {
			return
		}
	}
}

func (k *keyboard) failure() error {
	if err := k.failed.Load(); err != nil {
		return err
	}
	return nil
}
