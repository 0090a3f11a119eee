// Package refusal is the error that answers a request with "no", and says why.
//
// This package is not part of the promised API and may change.
package refusal

import (
	"errors"
	"fmt"
)

// An Error says that what was asked cannot be done. Its text tells whoever asked why, and
// what to do instead. Any other kind of error is a fault of the program or the machine.
type Error string

func (r Error) Error() string { return string(r) }

// Errorf returns an [Error].
func Errorf(format string, args ...any) error { return Error(fmt.Sprintf(format, args...)) }

// Is reports whether err is an [Error].
func Is(err error) bool { return errors.As(err, new(Error)) }
