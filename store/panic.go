package store

import (
	"errors"
	"fmt"
	"log/slog"
	"path"
	"runtime"
	"runtime/debug"
	"strings"
	"sync/atomic"
)

// panicFrames is how much of a panic's stack its watcher is given.
const panicFrames = 6

// ErrPanic is wrapped by the error that [CatchPanic] makes of a panic.
var ErrPanic = errors.New("internal error")

var panicWatcher atomic.Pointer[func(where string)]

// CatchPanic calls f and turns a panic into an error, so that one faulty event, tool or
// adapter does not take the service down. The stack goes to the log.
func CatchPanic(f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			slog.Error("panic", "cause", fmt.Sprint(cause), "stack", string(debug.Stack()))
			err = fmt.Errorf("%w: %v", ErrPanic, cause)
			if watch := panicWatcher.Load(); watch != nil {
				(*watch)(panicSite())
			}
		}
	}()
	return f()
}

// WatchPanics calls watch for each panic that [CatchPanic] catches in this process. It is given function
// names and line numbers, and no data. It may be called inside a transaction, so it must not block.
func WatchPanics(watch func(where string)) (stop func()) {
	panicWatcher.Store(&watch)
	return func() { panicWatcher.CompareAndSwap(&watch, nil) }
}

func panicSite() string {
	const ours = 3 // Callers, this function, and the deferred one
	callers := make([]uintptr, 4*panicFrames)
	frames := runtime.CallersFrames(callers[:runtime.Callers(ours, callers)])
	var names []string
	for more := true; more && len(names) < panicFrames; {
		var f runtime.Frame
		if f, more = frames.Next(); !strings.HasPrefix(f.Function, "runtime.") {
			names = append(names, fmt.Sprintf("%s (%s:%d)", path.Base(f.Function), path.Base(f.File), f.Line))
		}
	}
	return strings.Join(names, " < ")
}
