package cli

import (
	"syscall"
	"time"
)

// slackenTimers lets the kernel wake our threads up to 2 ms late. The Go runtime's monitor
// otherwise wakes every 20 µs while there is any work, for a quarter of a message's CPU time.
// More slack saves little, and delays the slowest replies.
func slackenTimers() {
	_, _, _ = syscall.AllThreadsSyscall(syscall.SYS_PRCTL, syscall.PR_SET_TIMERSLACK, uintptr(2*time.Millisecond), 0) // a build with cgo goes without
}
