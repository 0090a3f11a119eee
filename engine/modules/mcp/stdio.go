package mcp

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"countersign/store/scrub"
)

const (
	// lastChance is how long a child has to end by itself once its input is closed.
	lastChance = time.Second
	// maxQuestions is how many of a server's own requests may wait for our answer.
	maxQuestions = 100
	// keptLogBytes is above the longest credential, so that one is whole when it is masked.
	keptLogBytes = 128 << 10
	shownLines   = 8
)

// A child is a server on standard input and output.
type child struct {
	target
	stdin  io.WriteCloser
	stdout io.ReadCloser
	log    tail
	kill   func()
	// gone is closed once no process is left, and ending then says how the first one ended.
	gone   chan struct{}
	ending error
	// killed means that it did not end by itself.
	killed  bool
	cutOnce sync.Once

	sdk.Connection
	changed   *atomic.Bool
	questions atomic.Int32
	garbled   atomic.Bool
}

func (c *child) Connect(ctx context.Context) (_ sdk.Connection, err error) {
	c.Connection, err = (&sdk.IOTransport{Reader: c.stdout, Writer: c.stdin, MaxLineLength: maxMessageBytes}).Connect(ctx)
	return c, err
}

// Read keeps notifications from the SDK, which would queue them without a limit.
func (c *child) Read(ctx context.Context) (jsonrpc.Message, error) {
	for {
		message, err := c.Connection.Read(ctx)
		request, isRequest := message.(*jsonrpc.Request)
		switch {
		case err != nil:
			c.garbled.Store(!errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) && !errors.Is(err, os.ErrClosed))
			return nil, err
		case !isRequest:
			return message, nil
		case request.IsCall() && c.questions.Add(1) > maxQuestions:
			c.garbled.Store(true)
			return nil, errors.New("it sends requests and reads no answer")
		case request.IsCall():
			return message, nil
		case request.Method == "notifications/tools/list_changed":
			c.changed.Store(true)
		}
	}
}

func (c *child) Write(ctx context.Context, message jsonrpc.Message) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if _, answers := message.(*jsonrpc.Response); answers {
		defer c.questions.Add(-1)
	}
	// Nothing else ends a write to a child that has stopped reading.
	defer context.AfterFunc(ctx, c.cut)()
	passageOf(ctx).left.Store(true)
	return c.Connection.Write(ctx, message)
}

func (c *child) cut() {
	c.cutOnce.Do(func() {
		_ = c.stdin.Close() // the SDK may have closed both
		select {
		case <-c.gone:
		case <-time.After(c.grace()):
			c.killed = true
			c.kill()
			<-c.gone
		}
		_ = c.stdout.Close()
	})
}

// grace is short for a child that does not speak MCP, and so has nothing to finish.
func (c *child) grace() time.Duration {
	if c.garbled.Load() {
		return lastChance / 20
	}
	return lastChance
}

func (c *child) explain(err error) *problem {
	remedy := "Read its output, and check its command and env."
	if c.sandboxed() {
		remedy = "Read its output. In the sandbox it has only /usr, its paths and its env, and no network unless network = true."
	}
	switch {
	case c.garbled.Load():
		return &problem{cause: "it wrote something that is not MCP to its standard output", remedy: "Check that its command starts an MCP server on stdio, which logs to standard error only."}
	case errors.As(err, new(*jsonrpc.Error)):
		return nil
	}
	return c.ended(remedy)
}

func (c *child) output() string { return c.log.lines(c.secrets) }

// A tail keeps the end of what is written to it.
type tail struct {
	mu      sync.Mutex
	text    []byte
	dropped bool
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.text = append(t.text, p...); len(t.text) > 2*keptLogBytes {
		t.text, t.dropped = append(t.text[:0], t.text[len(t.text)-keptLogBytes:]...), true
	}
	return len(p), nil
}

func (t *tail) lines(secrets *scrub.Scrubber) string {
	t.mu.Lock()
	text, dropped := string(t.text), t.dropped
	t.mu.Unlock()
	if dropped { // the first line may begin inside a secret
		_, text, _ = strings.Cut(text, "\n")
	}
	if strings.HasSuffix(text, "\n") {
		text = secrets.Scrub(text)
	} else {
		text = secrets.Head(text)
	}
	var lines []string
	for line := range strings.Lines(text) {
		// A stack trace would push out the message above it.
		if trimmed := strings.TrimSpace(line); trimmed != "" && (trimmed[0] == line[0] || !strings.HasPrefix(trimmed, "at ")) {
			lines = append(lines, trimmed)
		}
	}
	lines = lines[max(0, len(lines)-shownLines):]
	for i, line := range lines {
		lines[i] = shown(secrets, line, 200)
	}
	return strings.Join(lines, "\n")
}
