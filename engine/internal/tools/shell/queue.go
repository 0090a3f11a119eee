package shell

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"countersign/engine/internal/sandbox"
	"countersign/engine/internal/workspace"
	"countersign/engine/tool"
)

// longestWriteWait is how long a file tool waits for a command that is running the file.
const longestWriteWait = 30 * time.Second

var errWaitedTooLong = errors.New("another command is still running in the workspace; try again when it has ended")

// A use is a way in which a call uses a workspace.
type use int

const (
	// sharedRun is a command that runs beside others.
	sharedRun use = iota
	// mountingRun starts alone, as another command could put a symlink where it mounts a folder.
	mountingRun
	// exclusiveRun runs alone, as another command could change the files that it runs.
	exclusiveRun
	// freezing keeps the file tools from those files.
	freezing
	// writing is a file tool's change.
	writing
)

// A ticket is a call's place in the queue for a workspace. Calls that conflict go in the order
// in which they came.
type ticket struct {
	use use
	// path is the real path of the workspace, or for writing that of the file.
	path string
	// covers says which files of the workspace are frozen. It is set before ready is closed.
	covers func(name string) bool
	// ready is closed once the sandbox stands or covers is set, and done once the call has left.
	ready, done chan struct{}
	once        sync.Once
}

// queue is for all workspaces, as one may be linked to another or lie in it. It holds only calls under way.
var queue struct {
	sync.Mutex
	tickets []*ticket
}

// enter waits, for patience at most, until no earlier call is in the way. The caller must leave.
func enter(ctx context.Context, how use, dir, name string, patience time.Duration) (*ticket, error) {
	if real, err := filepath.EvalSymlinks(dir); err == nil { // nothing runs in a folder that is missing
		dir = real
	}
	t := &ticket{use: how, path: filepath.Join(dir, name), ready: make(chan struct{}), done: make(chan struct{})}
	queue.Lock()
	earlier := slices.Clone(queue.tickets)
	queue.tickets = append(queue.tickets, t)
	queue.Unlock()

	ctx, cancel := context.WithTimeoutCause(ctx, patience, errWaitedTooLong)
	defer cancel()
	for _, other := range earlier {
		if !sandbox.Within(t.path, other.path) && !sandbox.Within(other.path, t.path) {
			continue
		}
		if !t.waitFor(ctx, other) {
			t.leave()
			// Not wrapped, as a context's error would make the call count as unknown.
			return nil, errors.New(context.Cause(ctx).Error())
		}
	}
	return t, nil
}

// waitFor reports whether an earlier call got out of the way before ctx ended.
func (t *ticket) waitFor(ctx context.Context, earlier *ticket) bool {
	until := func(event <-chan struct{}) bool {
		select {
		case <-event:
			return true
		case <-ctx.Done():
			return false
		}
	}
	bothRun := t.use <= exclusiveRun && earlier.use <= exclusiveRun
	switch {
	case bothRun && (t.use != sharedRun || earlier.use == exclusiveRun), t.use == freezing && earlier.use == writing:
		return until(earlier.done)
	case bothRun && earlier.use == mountingRun:
		return until(earlier.ready)
	case t.use == writing && earlier.use == freezing:
		if !until(earlier.ready) {
			return false
		}
		name, err := filepath.Rel(earlier.path, t.path)
		return earlier.covers == nil || err == nil && filepath.IsLocal(name) && !earlier.covers(name) || until(earlier.done)
	}
	return true
}

func (t *ticket) setReady() { t.once.Do(func() { close(t.ready) }) }

func (t *ticket) leave() {
	queue.Lock()
	queue.tickets = slices.DeleteFunc(queue.tickets, func(other *ticket) bool { return other == t })
	queue.Unlock()
	t.setReady()
	close(t.done)
}

// Guard makes the tools of a set wait before they change a file that a command is running.
// A read-only mount does not stop them, as they replace a file by renaming another over it.
func Guard(set tool.Set) tool.Set {
	set.Tools = slices.Clone(set.Tools)
	for i, t := range set.Tools {
		if t.Files == nil || t.Effect == tool.Read {
			continue
		}
		set.Tools[i].Run = func(ctx context.Context, call tool.Call) (tool.Result, error) {
			name := t.Files(call).Path
			ticket, err := enter(ctx, writing, call.Workspace, name, longestWriteWait)
			if err != nil {
				return tool.Result{}, fmt.Errorf("%s was not changed, as a command may be running it: %w", workspace.Show(name), err)
			}
			defer ticket.leave()
			return t.Run(ctx, call)
		}
	}
	return set
}
