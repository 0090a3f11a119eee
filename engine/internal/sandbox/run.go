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

// statusFileTooLarge is the exit status of a process which the kernel ended for writing past its limit.
const statusFileTooLarge = 128 + int(unix.SIGXFSZ)

// A Result is what a command left.
type Result struct {
	// Started is false if nothing has run.
	Started bool
	// Output is both streams, in order. If they were too long to keep, it is their start, Tail
	// is their end, and Omitted counts the bytes between. After an error, the last of the two
	// may end in mid-word.
	Output, Tail string
	Omitted      int64
	// Status is the exit status, or 128 plus the number of a signal.
	Status int
	// Cramped, if set, is the limit that left less room than file_mb for a file. Most programs
	// that meet it only say that a file is too large.
	Cramped *Exceeded
}

// Run runs a command to its end. An exit status is not an error. With an error,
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

// run runs each monitor alongside the command. A monitor returns why the command must be stopped,
// or nil once its context has ended.
func run(ctx context.Context, spec Spec, monitors ...func(context.Context) error) (Result, error) {
	limits := spec.Limits.orDefaults()
	var monitoring sync.WaitGroup
	defer monitoring.Wait()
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
	for _, monitor := range monitors {
		monitoring.Go(func() {
			if err := monitor(ctx); err != nil {
				stop(err)
			}
		})
	}
	std := streams{err: printed}
	if spec.Stdin != nil {
		std.in = spec.Stdin
	}
	p, err := launch(ctx, spec, std, busyPace)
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

// floodFactor times output_kb is how much code may print before it is stopped. Reading an
// endless flood would keep one of our cores busy until the time limit.
const floodFactor = 100

// A Capture keeps the start and the end of what is written to it, Room bytes together.
type Capture struct {
	Room int
	// flooded, if set, is called for each write past floodFactor times Room.
	flooded func()

	head, tail []byte
	total      int64
}

func (c *Capture) Write(p []byte) (int, error) {
	n := min(len(p), c.Room/2-len(c.head))
	c.head, c.tail = append(c.head, p[:n]...), append(c.tail, p[n:]...)
	// Letting the tail grow to twice its share keeps the copying linear.
	if len(c.tail) > c.Room {
		c.tail = c.tail[:copy(c.tail, c.end())]
	}
	if c.total += int64(len(p)); c.flooded != nil && c.total > floodFactor*int64(c.Room) {
		c.flooded()
	}
	return len(p), nil
}

func (c *Capture) end() []byte { return c.tail[max(0, len(c.tail)-c.Room/2):] }

// Result returns what has been kept.
func (c *Capture) Result() Result {
	omitted := c.total - int64(len(c.head)+len(c.end()))
	if omitted == 0 {
		return Result{Started: true, Output: string(c.head) + string(c.tail)}
	}
	return Result{Started: true, Output: string(c.head), Omitted: omitted, Tail: string(c.end())}
}
