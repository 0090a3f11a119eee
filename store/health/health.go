// Package health is the form in which each package reports on its own health.
//
// This package is not part of the promised API and may change.
package health

import (
	"context"
	"fmt"
)

// A Status says how bad a finding is.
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

// Good returns a finding that all is well.
func Good(check, format string, args ...any) Result {
	return Result{Check: check, Status: OK, Detail: fmt.Sprintf(format, args...)}
}

// Warning returns a finding that deserves a look.
func Warning(check, detail, remedy string) Result {
	return Result{Check: check, Status: Warn, Detail: detail, Remedy: remedy}
}

// Failure returns a finding that something does not work.
func Failure(check, detail, remedy string) Result {
	return Result{Check: check, Status: Fail, Detail: detail, Remedy: remedy}
}

// Unreadable returns the finding of a check that the database has failed.
func Unreadable(check string, err error) Result {
	return Failure(check, err.Error(), "Mend the database first.")
}
