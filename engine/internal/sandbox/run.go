package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"

	"golang.org/x/sys/unix"

	"countersign/store/text"
)

// statusFileTooLarge is that of a process which the kernel ended for writing past its limit.
const statusFileTooLarge = 128 + int(unix.SIGXFSZ)

// A Result is what a command left.
type Result struct {
	// Started is false if nothing has run.
	Started bool
	// Output is both streams, in order. If they were too long to keep, it is their start, Tail
	// is their end, and Omitted counts the bytes between. Beside an error, the last of the two
	// may end in mid-word.
	Output, Tail string
	Omitted      int64
	// Status is the exit status, or 128 plus the number of a signal.
	Status int
	// Cramped, if set, is the limit that left less room than file_mb for a file. Most programs
	// that meet it only say that a file is too large.
	Cramped *Exceeded
}

// Run runs a command without input to its end. An exit status is no error. Beside an error,
// such as an [*Exceeded], the result has what was printed until then.
func Run(ctx context.Context, spec Spec) (Result, error) {
	spec.Limits = spec.Limits.orDefaults()
	if spec.Workspace == "" {
		return run(ctx, spec)
	}
	q, err := newQuota(ctx, spec.Workspace, spec.Limits)
	if err != nil {
		return Result{}, err
	}
	room, binding := q.largestFile()
	spec.fileBytes = &room
	result, err := run(ctx, spec, q.watchDisk, q.watchWorkspace)
	if binding.Key != "file_mb" {
		result.Cramped = binding
	}
	if err == nil && result.Status == statusFileTooLarge {
		err = binding
	}
	return result, err
}

// run runs each guard beside the command. A guard returns why the command must be stopped,
// or nil once its context has ended.
func run(ctx context.Context, spec Spec, guards ...func(context.Context) error) (Result, error) {
	limits := spec.Limits.orDefaults()
	var guarding sync.WaitGroup
	defer guarding.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	ctx, cancel := context.WithTimeoutCause(ctx, limits.Time, &Exceeded{Key: "time", Limit: text.Duration(limits.Time)})
	defer cancel()
	flood := &Exceeded{Key: "output_kb", Limit: fmt.Sprintf("%d times %d KB of output", floodFactor, limits.OutputKB)}
	printed := &Capture{Room: limits.OutputKB << 10, flooded: func() { stop(flood) }}
	// Code owns the folder, and could shut us out of it or let others in.
	if before, err := os.Stat(spec.Workspace); err == nil {
		defer func() {
			if after, err := os.Stat(spec.Workspace); err == nil && after.Mode() != before.Mode() {
				_ = os.Chmod(spec.Workspace, before.Mode()) // the next use reports a folder that is still shut
			}
		}()
	}
	for _, guard := range guards {
		guarding.Go(func() {
			if err := guard(ctx); err != nil {
				stop(err)
			}
		})
	}
	p, err := launch(ctx, spec, streams{err: printed}, busyPace)
	if err != nil {
		return Result{}, err
	}
	err = p.Wait()
	result := printed.Result()
	if exit, is := errors.AsType[*exec.ExitError](err); is && exit.Exited() {
		result.Status, err = exit.ExitCode(), nil
	}
	return result, err
}
