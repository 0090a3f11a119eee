package store

import (
	"errors"
	"fmt"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// ErrNotFound is returned when a query that should give a row gives none.
var ErrNotFound = errors.New("not found")

// explain adds the way out to the failures that an operator can do something about.
func explain(err error) error {
	var failure *sqlite.Error
	if !errors.As(err, &failure) {
		return err
	}
	switch failure.Code() & 0xff {
	case sqlite3.SQLITE_FULL:
		return fmt.Errorf("%w; the disk that holds the database is full: free some space", err)
	case sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB:
		return fmt.Errorf("%w; the database file is damaged: put a copy of it in its place", err)
	case sqlite3.SQLITE_BUSY:
		return fmt.Errorf("%w; another program holds the database's write lock: close it", err)
	case sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN:
		return fmt.Errorf("%w; this user must be able to write the database and its folder", err)
	}
	return err
}

// transient reports whether the fault lies with the machine rather than the change,
// so that the same change can succeed later.
func transient(err error) bool {
	var failure *sqlite.Error
	if !errors.As(err, &failure) {
		return errors.Is(err, errShared)
	}
	switch failure.Code() & 0xff {
	case sqlite3.SQLITE_FULL, sqlite3.SQLITE_BUSY, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_NOMEM, sqlite3.SQLITE_READONLY:
		return true
	}
	return false
}
