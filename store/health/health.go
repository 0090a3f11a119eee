// Package health is the form in which each package reports on its own health.
//
// This package is not part of the promised API and may change.
package health

import (
	"context"
	"fmt"
)

// A Status says how serious a result is.
type Status string

// The statuses.
const (
	OK   Status = "ok"
	Warn Status = "warn"
	Fail Status = "fail"
)

// A Result is the result of one check. A check changes nothing.
type Result struct {
	// Check is a stable name, such as "vault" or "channel:telegram".
	Check  string `json:"check"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	// Remedy is set unless Status is OK.
	Remedy string `json:"remedy"`
	// Repair, if set, is safe to run unattended, and returns what it did.
	Repair func(context.Context) (string, error) `json:"-"`
}

// Good returns the result of a check that found nothing wrong.
func Good(check, format string, args ...any) Result {
	return Result{Check: check, Status: OK, Detail: fmt.Sprintf(format, args...)}
}

// Warning returns a result that deserves a look.
func Warning(check, detail, remedy string) Result {
	return Result{Check: check, Status: Warn, Detail: detail, Remedy: remedy}
}

// Failure returns a result that says that something does not work.
func Failure(check, detail, remedy string) Result {
	return Result{Check: check, Status: Fail, Detail: detail, Remedy: remedy}
}

// Unreadable returns the result of a check that could not read the database.
func Unreadable(check string, err error) Result {
	return Failure(check, err.Error(), "Mend the database first.")
}
