package sandbox

import (
	"context"
	"fmt"
	"io"
	"time"

	"countersign/store"
)

// Code leaves this much of a disk free, or a quarter of a disk that is too small for that.
const reserveBytes, reserveFiles = 512 << 20, 20_000

const (
	// tightPace is how often the free room is read when little of it is left for the code.
	tightPace = 2 * time.Millisecond
	// measurePace is how often a workspace is measured while its disk's free room gives no reason to.
	measurePace = time.Second
)

// noise is how much other programs may take from a disk's reserve before the command is blamed.
var noise = amount{bytes: 2 << 20, files: 64}

// A quota enforces a command's disk limits by polling, because an ordinary user cannot ask the
// kernel for a quota. Reading a disk's free room is cheap but counts everyone's writes. Measuring
// the workspace is exact but slow. So the first protects the reserve and says when the second is due.
type quota struct {
	dir    string
	limits Limits
	// free and used are as they were before the command. used is zero if it is not known.
	free, used, reserve amount
	measured            bool
}

// checkReserve returns the free room and the reserve of the disk that holds dir. Within the
// reserve, code still runs so that it can delete files, but not in its last quarter.
func checkReserve(dir string) (free, reserve amount, err error) {
	free, whole, err := diskOf(dir)
	if err != nil {
		return free, reserve, errNoWorkspace
	}
	reserve = amount{min(reserveBytes, whole.bytes/4), min(reserveFiles, whole.files/4)}
	if free.bytes < reserve.bytes/4 || free.files < reserve.files/4 {
		return free, reserve, diskFull(free, reserve)
	}
	return free, reserve, nil
}

func diskFull(free, reserve amount) error {
	room := fmt.Sprintf("%d MB free", free.bytes>>20)
	if free.files < reserve.files {
		room = fmt.Sprintf("room for %d more files", free.files)
	}
	return &Unavailable{"the workspace's disk is nearly full, with " + room, "Free some room on it."}
}

// CheckRoom returns an [*Unavailable] if code could not add to the workspace as it is now.
func CheckRoom(ctx context.Context, spec Spec) error {
	q, err := newQuota(ctx, spec.Workspace, spec.Limits.orDefaults())
	switch {
	case err != nil:
		return err
	case q.free.bytes <= q.reserve.bytes && q.reserve.bytes > 0 || q.free.files < q.reserve.files:
		return diskFull(q.free, q.reserve)
	case q.used.bytes >= int64(q.limits.WorkspaceMB)<<20:
		return &Unavailable{
			fmt.Sprintf("the workspace holds %d MB, and its limit is %d MB", q.used.bytes>>20, q.limits.WorkspaceMB),
			"Delete files from it, or raise limits.sandbox.workspace_mb.",
		}
	}
	return nil
}

func newQuota(ctx context.Context, dir string, limits Limits) (*quota, error) {
	q := &quota{dir: dir, limits: limits}
	if used, err := measure(ctx, dir); err == nil {
		q.used, q.measured = used, true
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	var err error
	q.free, q.reserve, err = checkReserve(dir)
	return q, err
}

func (q *quota) reserveReached() *Exceeded {
	return &Exceeded{Limit: fmt.Sprintf("its disk is nearly full, and the last %d MB are kept free", q.reserve.bytes>>20)}
}

func (q *quota) workspaceFull() *Exceeded {
	return &Exceeded{Key: "workspace_mb", Limit: fmt.Sprint(q.limits.WorkspaceMB, " MB for the whole workspace")}
}

// largestFile returns the size to which the kernel holds each file, and the limit that sets it.
// Where no room is left it is zero, so that many quick commands cannot add a little each.
func (q *quota) largestFile() (int64, *Exceeded) {
	size, binding := int64(q.limits.FileMB)<<20, &Exceeded{Key: "file_mb", Limit: fmt.Sprint(q.limits.FileMB, " MB for one file")}
	if left := int64(q.limits.WorkspaceMB)<<20 - q.used.bytes; left < size {
		size, binding = left, q.workspaceFull()
	}
	if left := q.free.bytes - q.reserve.bytes; left < size && q.reserve.bytes > 0 {
		size, binding = left, q.reserveReached()
	}
	return max(0, size), binding
}

// watchDisk returns an error once the disk's reserve is being used up.
func (q *quota) watchDisk(ctx context.Context) error {
	for pace := tightPace; store.Sleep(ctx, pace); {
		free, _, err := diskOf(q.dir)
		if err != nil {
			return fmt.Errorf("the room on its disk could not be read: %w", errNoWorkspace)
		}
		lost := q.free.minus(free)
		switch {
		case free.bytes < q.reserve.bytes && lost.bytes > noise.bytes:
			return q.reserveReached()
		case free.files < q.reserve.files && lost.files > noise.files:
			return &Exceeded{Limit: fmt.Sprintf("its disk is nearly full, and room for the last %d files is kept free", q.reserve.files)}
		case free.bytes-q.reserve.bytes < reserveBytes || free.files < 2*q.reserve.files:
			pace = tightPace
		default:
			pace = busyPace
		}
	}
	return nil
}

// watchWorkspace returns an error once the workspace has grown past a limit.
func (q *quota) watchWorkspace(ctx context.Context) error {
	// grown is as last measured, and freeThen the disk's free room at that time.
	grown, freeThen, due := amount{}, q.free, time.Now().Add(measurePace)
	for store.Sleep(ctx, busyPace) {
		free, _, err := diskOf(q.dir)
		if err != nil {
			return nil //nolint:nilerr // watchDisk reports it
		}
		estimate := grown.plus(freeThen.minus(free))
		// What others delete hides growth from the estimate, so it is not relied on for long.
		if q.checkGrowth(estimate) == nil && time.Now().Before(due) {
			continue
		}
		began := time.Now()
		grown, freeThen = estimate, free
		if q.measured {
			if used, err := measure(ctx, q.dir); err == nil {
				grown = used.minus(q.used)
			}
		}
		if err := q.checkGrowth(grown); err != nil {
			return err
		}
		due = time.Now().Add(max(measurePace, 10*time.Since(began)))
	}
	return nil
}

func (q *quota) checkGrowth(grown amount) error {
	switch {
	case grown.bytes > int64(q.limits.DiskMB)<<20:
		return &Exceeded{Key: "disk_mb", Limit: fmt.Sprint(q.limits.DiskMB, " MB added to the workspace")}
	case grown.files > int64(q.limits.Files):
		return &Exceeded{Key: "files", Limit: fmt.Sprint(q.limits.Files, " new files and folders")}
	case grown.bytes > 0 && q.used.bytes+grown.bytes > int64(q.limits.WorkspaceMB)<<20:
		return q.workspaceFull()
	}
	return nil
}

// fastestWriter is the highest rate of writing that we expect, in bytes a second. It decides
// how soon the free room must be read again.
const fastestWriter = 2 << 30

// StartServer is [Start] for a program that runs for long, and so has no quota for one
// command. It is stopped with an [*Exceeded] once its workspace's disk is losing its reserve.
func StartServer(ctx context.Context, spec Spec, log io.Writer) (*Process, error) {
	if spec.Workspace == "" {
		return Start(ctx, spec, log)
	}
	q := &quota{dir: spec.Workspace}
	var err error
	if q.free, q.reserve, err = checkReserve(q.dir); err != nil {
		return nil, err
	}
	p, err := Start(ctx, spec, log)
	if err != nil {
		return nil, err
	}
	watching, stop := context.WithCancel(context.Background())
	go func() {
		<-p.done
		stop()
	}()
	go func() {
		if q.awaitLowRoom(watching) {
			p.stop(q.reserveReached())
		}
	}()
	return p, nil
}

// awaitLowRoom reports whether the reserve is being used up before ctx ends. Unlike
// [quota.watchDisk] it looks seldom while there is much room, as a server is mostly idle.
func (q *quota) awaitLowRoom(ctx context.Context) bool {
	for pace := busyPace; store.Sleep(ctx, pace); {
		free, _, err := diskOf(q.dir)
		lost := q.free.minus(free)
		if err == nil && (free.bytes < q.reserve.bytes && lost.bytes > noise.bytes || free.files < q.reserve.files && lost.files > noise.files) {
			return true
		}
		seconds := min(float64(free.bytes-q.reserve.bytes)/fastestWriter, 1)
		pace = max(time.Duration(seconds*float64(time.Second)), busyPace)
		if free.files < 5*q.reserve.files {
			pace = busyPace
		}
	}
	return false
}
