package channel

import (
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"
)

// A Failure says what became of a request, and so what happens next.
type Failure string

// The ways in which a request fails. From [Adapter.Run], ChannelClosed blocks the
// channel, and every other one degrades it.
const (
	// NotSent: nothing was posted, and waiting may help (no connection, a rate limit).
	NotSent Failure = "not-sent"
	// Cut: the request went out and no usable answer came, so it may have been posted.
	Cut Failure = "cut"
	// ServerError: the service answered that it is failing. It may have been posted.
	ServerError Failure = "server-error"
	// Refused: the service will never take this message. Others may go.
	Refused Failure = "refused"
	// ChatClosed: nothing can be posted in this chat until a person acts.
	ChatClosed Failure = "chat-closed"
	// ChannelClosed: nothing can be posted anywhere until a person acts.
	ChannelClosed Failure = "channel-closed"
)

// A Problem is trouble in words for an operator. It never holds a credential.
type Problem struct {
	// Code is stable, and tells one trouble from another: "telegram-poll-conflict".
	Code string `json:"code"`
	// Cause and Remedy are whole sentences.
	Cause  string `json:"cause"`
	Remedy string `json:"remedy"`
}

// An Error is a failed request to a chat service.
type Error struct {
	Failure Failure
	Problem
	// RetryAfter is how long the service asked to be left alone, with [NotSent].
	RetryAfter time.Duration
	// MovedTo is the chat's new id, with [NotSent].
	MovedTo string
}

// Error returns the cause.
func (e *Error) Error() string { return e.Cause }

// A State is the health of a channel, which the core works out from the adapter's errors.
type State string

// The states of a channel.
const (
	OK       State = "ok"
	Degraded State = "degraded" // in trouble, and retrying
	Blocked  State = "blocked"  // needs a person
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
