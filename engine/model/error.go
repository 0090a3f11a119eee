package model

// An ErrorKind says what a caller can do about an [Error].
type ErrorKind string

// The kinds of error.
const (
	// Overflow means that the request is too large. A shorter one may succeed.
	Overflow ErrorKind = "overflow"
	// Auth means that the key is missing or was refused.
	Auth ErrorKind = "auth"
	// Payment means that the balance or a spending limit does not cover the call.
	Payment ErrorKind = "payment"
	// Rejected means that the same request would fail again.
	Rejected ErrorKind = "rejected"
	// Unavailable means that no usable answer came. The request may succeed later.
	Unavailable ErrorKind = "unavailable"
	// notListed means that the server's catalogue does not have the model.
	notListed ErrorKind = "not_listed"
)

// An Error is a failure in words that are fit for a chat. It holds neither the key nor
// text that the server echoed from the prompt.
type Error struct {
	Kind ErrorKind
	// Status is the HTTP status, or the code of an error inside a 200. It is zero where
	// the server stated no error.
	Status int
	// Cause and Remedy are whole sentences.
	Cause, Remedy string
}

func (e *Error) Error() string {
	if e.Remedy == "" {
		return e.Cause
	}
	return e.Cause + " " + e.Remedy
}
