package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"countersign/store/words"
)

// A Result is what a command left.
type Result struct {
	// Started is false if nothing has run.
	Started bool
	// Output is both streams, in order. Beside an error, it may end in mid-word.
	Output string
	// Status is the exit status, or 128 plus the number of a signal.
	Status int
}

// Run runs a command without input to its end. An exit status is no error. Beside an error,
// such as an [*Exceeded], the result has what was printed until then.
func Run(ctx context.Context, spec Spec) (Result, error) {
	limits := spec.Limits.orDefaults()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	ctx, cancel := context.WithTimeoutCause(ctx, limits.Time, &Exceeded{"time", words.Duration(limits.Time)})
	defer cancel()
	tooMuch := &Exceeded{"output_kb", fmt.Sprint(limits.OutputKB, " KB of output")}
	printed := &capture{room: limits.OutputKB << 10, full: func() { stop(tooMuch) }}
	// Code owns the folder, and could shut us out of it or let others in.
	if before, err := os.Stat(spec.Workspace); err == nil {
		defer func() {
			if after, err := os.Stat(spec.Workspace); err == nil && after.Mode() != before.Mode() {
				_ = os.Chmod(spec.Workspace, before.Mode()) // the next use reports a folder that is still shut
			}
		}()
	}
	p, err := launch(ctx, spec, streams{err: printed}, busyPace)
	if err != nil {
		return Result{}, err
	}
	err = p.Wait()
	result := Result{Started: true, Output: string(printed.kept)}
	if exit, is := errors.AsType[*exec.ExitError](err); is && exit.Exited() {
		result.Status, err = exit.ExitCode(), nil
	}
	if err == nil && printed.overflowed {
		err = tooMuch
	}
	return result, err
}

// A capture keeps what it has room for, and lets the writer go on.
type capture struct {
	kept       []byte
	room       int
	overflowed bool
	full       func()
}

func (c *capture) Write(p []byte) (int, error) {
	n := min(len(p), c.room-len(c.kept))
	if c.kept = append(c.kept, p[:n]...); n < len(p) {
		c.overflowed = true
		c.full()
	}
	return len(p), nil
}
