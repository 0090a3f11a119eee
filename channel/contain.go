package channel

import (
	"fmt"
	"log/slog"
	"runtime/debug"
)

// Contain calls f and turns a panic into an [*Error] of unknown outcome. The core does that
// for each method of an adapter, but cannot for a goroutine that the adapter starts.
func Contain(f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			slog.Error("panic", "cause", fmt.Sprint(cause), "stack", string(debug.Stack()))
			err = &Error{Failure: Cut, Problem: Problem{
				Code:   "adapter-bug",
				Cause:  fmt.Sprintf("The adapter has met a bug: %v.", cause),
				Remedy: "It is being retried. `countersign report` writes what its maintainers need, and the log has the stack.",
			}}
		}
	}()
	return f()
}
