package sandbox

import (
	"context"
	"io"
	"time"
)

// fastestWriter is in bytes a second. It says how soon the free room must be read again.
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
	for pace := busyPace; sleep(ctx, pace); {
		free, _, err := diskOf(q.dir)
		lost := q.free.minus(free)
		if err == nil && (free.bytes < q.reserve.bytes && lost.bytes > noise.bytes || free.files < q.reserve.files && lost.files > noise.files) {
			return true
		}
		seconds := min(float64(free.bytes-q.reserve.bytes)/fastestWriter, 1)
		if pace = max(time.Duration(seconds*float64(time.Second)), busyPace); free.files < 5*q.reserve.files {
			pace = busyPace
		}
	}
	return false
}
