// Package tuning fits the Go runtime to a small service that mostly waits.
package tuning

import (
	"os"
	"runtime/debug"
	"syscall"
	"time"
)

// A heap of a few MiB would otherwise be collected every few dozen messages, and once while
// the packages are initialised, which is why this cannot wait for main. The service gives
// the surplus back when it comes to rest.
func init() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(200)
	}
}

// SlackenTimers lets the kernel wake our threads up to 2 ms late. The Go runtime's monitor
// otherwise wakes every 20 µs while there is any work, for a quarter of a message's CPU time.
// More slack saves little, and delays the slowest replies.
func SlackenTimers() {
	_, _, _ = syscall.AllThreadsSyscall(syscall.SYS_PRCTL, syscall.PR_SET_TIMERSLACK, uintptr(2*time.Millisecond), 0) // a build with cgo goes without
}
