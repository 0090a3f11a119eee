package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"countersign/engine/internal/sandbox"
	"countersign/engine/tool"
	"countersign/store/text"
)

// running has an element for each second process.
var running = make(chan struct{}, maxProcesses)

// Run does a request, and passes its result to rows. After an error nothing has changed, unless that is a
// [PartialError] or wraps [tool.ErrUnknown]. Any error may quote the server.
func Run(ctx context.Context, r Request, rows Rows) (Outcome, error) {
	select {
	case running <- struct{}{}:
		defer func() { <-running }()
	case <-time.After(r.Timeout):
		return Outcome{}, fmt.Errorf("it did not start, as %d other statements are running; try again later", maxProcesses)
	case <-ctx.Done():
		return Outcome{}, errors.New("it was stopped before it started")
	}
	// The second process keeps these limits itself. This one is for a process that hangs.
	ctx, stop := context.WithTimeout(ctx, connectTimeout+r.Timeout+commitTimeout+2*stopTimeout)
	defer stop()
	replies, wait, err := start(ctx, r)
	if err != nil {
		// Not wrapped, as a context's error would make the call count as unknown.
		return Outcome{}, fmt.Errorf("the process for the statement did not start: %s", err.Error())
	}
	defer replies.Close()
	got := receive(replies, rows, stop)
	stop()
	exit := wait()
	if got.end == nil {
		got.end = &ending{Error: r.explainExit(exit)}
	}
	return got.result()
}

// start runs the second process. When ctx ends, its input is closed, which tells it to end the statement.
func start(ctx context.Context, r Request) (replies *os.File, wait func() error, err error) {
	cmd := exec.CommandContext(ctx, "/proc/self/exe", childArgument)
	cmd.Env, cmd.Dir = []string{}, "/"
	for _, name := range []string{"SSL_CERT_FILE", "SSL_CERT_DIR", "TMPDIR", "TZ"} {
		if value, isSet := os.LookupEnv(name); isSet {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	replies, theirs, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer theirs.Close()
	input, err := cmd.StdinPipe()
	if err == nil {
		cmd.Stdout, cmd.Cancel, cmd.WaitDelay = theirs, input.Close, stopTimeout
		wait, err = sandbox.StartOnHost(cmd, sandbox.KillLeftovers)
	}
	if err != nil {
		replies.Close()
		return nil, nil, err
	}
	_ = json.NewEncoder(input).Encode(r) // it fails only if the process has ended, which its exit explains
	return replies, wait, nil
}

// received is what the second process has said, apart from its rows.
type received struct {
	committing bool
	end        *ending
	// refused is the error of [Rows.Row], if any.
	refused error
}

// receive reads to the end even after a stop, as only that shows whether a commit had begun.
func receive(replies io.Reader, rows Rows, stop func()) (got received) {
	for decoder := json.NewDecoder(replies); ; {
		var m message
		switch err := decoder.Decode(&m); {
		case err != nil:
			return got
		case m.End != nil:
			got.end = m.End
		case m.Committing:
			got.committing = true
		case m.Columns != nil:
			rows.Columns(m.Columns)
		case got.refused == nil:
			if got.refused = rows.Row(m.Row); got.refused != nil {
				stop()
			}
		}
	}
}

func (got received) result() (Outcome, error) {
	end := got.end
	switch {
	case end.Error == "":
		return end.Outcome, got.refused
	case end.Effect == partial:
		return end.Outcome, PartialError{errors.New(end.Error)}
	case end.Effect == unconfirmed && got.committing:
		return end.Outcome, fmt.Errorf("the database did not confirm the commit (%s), so %w; look with sql_query before any repeat", end.Error, tool.ErrUnknown)
	}
	return end.Outcome, cmp.Or(got.refused, errors.New(end.Error))
}

func (r Request) explainExit(err error) string {
	switch exit, is := errors.AsType[*exec.ExitError](err); {
	case is && exit.ExitCode() == statusMemory:
		return fmt.Sprintf("it needed over %d MiB of memory, and was stopped; ask for less", maxMemoryBytes>>20)
	case is && exit.ExitCode() == statusLate:
		return r.errLate().Error()
	}
	return "its process was stopped: " + text.Line(fmt.Sprint(err), 200)
}
