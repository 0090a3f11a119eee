package store

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// ErrNotFound is returned when a query that should give a row gives none.
var ErrNotFound = errors.New("not found")

// FaultTopic is woken when [DB.Fault] has something new.
const FaultTopic Topic = "store-fault"

const (
	damagedAdvice = "the database file is damaged: stop the service, keep the file, and bring back a backup with `countersign restore`"
	// minFreeToResume is in bytes. With less, small writes succeed while others still fail.
	minFreeToResume = 1 << 20
)

// A Fault is an error of the machine, such as a full disk, and not of the change that met it. Its text
// tells the operator what to do. Work that failed with a Fault must be tried again later, so it must be
// neither acknowledged nor given up.
type Fault struct {
	// Damaged means that waiting will not help.
	Damaged bool

	cause  error
	advice string
	// brief marks a fault that usually ends by itself, which [DB.Fault] does not report.
	brief bool
}

func (f *Fault) Error() string { return fmt.Sprintf("%v; %s", f.cause, f.advice) }
func (f *Fault) Unwrap() error { return f.cause }

// explain makes a [Fault] of the failures that an operator can do something about.
func explain(err error) error {
	var failure *sqlite.Error
	if !errors.As(err, &failure) || errors.As(err, new(*Fault)) {
		return err
	}
	switch failure.Code() & 0xff {
	case sqlite3.SQLITE_FULL:
		return &Fault{cause: err, advice: "the disk that holds the database is full: free some space"}
	case sqlite3.SQLITE_IOERR:
		return &Fault{cause: err, advice: "the disk that holds the database is full or failing: free some space, and check the system's log"}
	case sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB:
		return &Fault{cause: err, advice: damagedAdvice, Damaged: true}
	case sqlite3.SQLITE_BUSY:
		return &Fault{cause: err, advice: "another program holds the database's write lock: close it", brief: true}
	case sqlite3.SQLITE_NOMEM:
		return &Fault{cause: err, advice: "give the service more memory", brief: true}
	case sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN:
		return &Fault{cause: err, advice: "this user must be able to write the database and its folder, on a disk that has room"}
	}
	return err
}

// transient reports whether the same change can succeed once the machine has been mended.
func transient(err error) bool {
	return errors.As(explain(err), new(*Fault)) || errors.Is(err, errShared)
}

// failed explains an error, and remembers it if it is a fault.
func (db *DB) failed(err error) error {
	if err == nil {
		return nil
	}
	err = explain(err)
	if f := (*Fault)(nil); errors.As(err, &f) && !f.brief {
		db.rememberFault(f)
	}
	return err
}

// rememberFault keeps the first fault. Only damage to the file replaces an earlier one.
func (db *DB) rememberFault(f *Fault) {
	for known := db.Fault(); known == nil || f.Damaged && !known.Damaged; known = db.Fault() {
		if db.fault.CompareAndSwap(known, f) {
			db.Wake(FaultTopic)
			return
		}
	}
}

// Fault returns what has kept the database from working since it was opened or last
// recovered, or nil.
func (db *DB) Fault() *Fault { return db.fault.Load() }

// mayWrite refuses writes to a damaged file, as the restore that must follow would lose them. After any
// other fault it refuses them until the disk has some room again.
func (db *DB) mayWrite() error {
	if db.writer == nil {
		return nil // the database is read-only, so the first statement will fail
	}
	if f := db.Fault(); f != nil && (f.Damaged || !db.hasRoom()) {
		return f
	}
	return db.limitLog()
}

func (db *DB) hasRoom() bool {
	var disk unix.Statfs_t
	return unix.Statfs(filepath.Dir(db.log.path), &disk) != nil || disk.Blocks == 0 || disk.Bavail*uint64(disk.Bsize) >= minFreeToResume
}

// Recover ends the fault if change, which must write something, commits.
func (db *DB) Recover(ctx context.Context, change func(*Tx) error) error {
	f := db.Fault()
	err := db.Write(ctx, change)
	if err == nil {
		db.fault.CompareAndSwap(f, nil)
		db.WakeAll()
	}
	return err
}
