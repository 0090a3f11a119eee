// Package filequeue orders the calls that use one workspace, so that no file changes while a command is running it.
package filequeue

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

// LongestWriteWait is how long a file tool waits for a command that is running the file.
const LongestWriteWait = 30 * time.Second

var errWaitedTooLong = errors.New("another command is still running in the workspace; try again when it has ended")

// A Use is a way in which a call uses a workspace.
type Use int

const (
	// SharedRun is a command that runs beside others.
	SharedRun Use = iota
	// MountingRun starts alone, as another command could put a symlink where it mounts a folder.
	MountingRun
	// ExclusiveRun runs alone, as another command could change the files that it runs.
	ExclusiveRun
	// Freezing keeps the file tools from changing the files that a command runs.
	Freezing
	// writing is a change that a file tool makes.
	writing
)

// A Ticket is a call's place in the queue for a workspace. Calls that conflict go in the order
// in which they came.
type Ticket struct {
	use Use
	// path is the real path of the workspace, or for writing that of the file.
	path string
	// Covers says which files of the workspace are frozen. It is set before ready is closed.
	Covers func(name string) bool
	// ready is closed once the sandbox has started or Covers is set, and done once the call has left.
	ready, done chan struct{}
	once        sync.Once
}

// queue is for all workspaces, as one may be linked to another or lie in it. It holds only calls under way.
var queue struct {
	sync.Mutex
	tickets []*Ticket
}

// Enter waits until no earlier call is in the way, for patience at most. The caller must call [Ticket.Leave].
func Enter(ctx context.Context, how Use, dir, name string, patience time.Duration) (*Ticket, error) {
	if real, err := filepath.EvalSymlinks(dir); err == nil { // nothing runs in a folder that is missing
		dir = real
	}
	t := &Ticket{use: how, path: filepath.Join(dir, name), ready: make(chan struct{}), done: make(chan struct{})}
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
			t.Leave()
			// Not wrapped, as a context's error would make the call count as unknown.
			return nil, errors.New(context.Cause(ctx).Error())
		}
	}
	return t, nil
}

// waitFor reports whether an earlier call got out of the way before ctx ended.
func (t *Ticket) waitFor(ctx context.Context, earlier *Ticket) bool {
	until := func(event <-chan struct{}) bool {
		select {
		case <-event:
			return true
		case <-ctx.Done():
			return false
		}
	}
	bothRun := t.use <= ExclusiveRun && earlier.use <= ExclusiveRun
	switch {
	case bothRun && (t.use != SharedRun || earlier.use == ExclusiveRun), t.use == Freezing && earlier.use == writing:
		return until(earlier.done)
	case bothRun && earlier.use == MountingRun:
		return until(earlier.ready)
	case t.use == writing && earlier.use == Freezing:
		if !until(earlier.ready) {
			return false
		}
		name, err := filepath.Rel(earlier.path, t.path)
		return earlier.Covers == nil || err == nil && filepath.IsLocal(name) && !earlier.Covers(name) || until(earlier.done)
	}
	return true
}

// SetReady lets in the calls that wait only for this one to start.
func (t *Ticket) SetReady() { t.once.Do(func() { close(t.ready) }) }

// Leave gives the place up.
func (t *Ticket) Leave() {
	queue.Lock()
	queue.tickets = slices.DeleteFunc(queue.tickets, func(other *Ticket) bool { return other == t })
	queue.Unlock()
	t.SetReady()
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
			ticket, err := Enter(ctx, writing, call.Workspace, name, LongestWriteWait)
			if err != nil {
				return tool.Result{}, fmt.Errorf("%s was not changed, as a command may be running it: %w", workspace.Show(name), err)
			}
			defer ticket.Leave()
			return t.Run(ctx, call)
		}
	}
	return set
}
