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
	damagedWay = "the database file is damaged: stop the service, keep the file, and bring back a backup with `countersign restore`"
	// roomToGoOn is in bytes. With less, small writes succeed while others still fail.
	roomToGoOn = 1 << 20
)

// A Fault is an error that lies with the machine and not with the change, and that names
// the way out. What failed with one must be neither acknowledged nor given up.
type Fault struct {
	// Damaged means that waiting will not help.
	Damaged bool

	cause error
	way   string
	// passing means that it is no reason for an alarm.
	passing bool
}

func (f *Fault) Error() string { return fmt.Sprintf("%v; %s", f.cause, f.way) }
func (f *Fault) Unwrap() error { return f.cause }

// explain makes a [Fault] of the failures that an operator can do something about.
func explain(err error) error {
	var failure *sqlite.Error
	if !errors.As(err, &failure) || errors.As(err, new(*Fault)) {
		return err
	}
	switch failure.Code() & 0xff {
	case sqlite3.SQLITE_FULL:
		return &Fault{cause: err, way: "the disk that holds the database is full: free some space"}
	case sqlite3.SQLITE_IOERR:
		return &Fault{cause: err, way: "the disk that holds the database is full or failing: free some space, and check the system's log"}
	case sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB:
		return &Fault{cause: err, way: damagedWay, Damaged: true}
	case sqlite3.SQLITE_BUSY:
		return &Fault{cause: err, way: "another program holds the database's write lock: close it", passing: true}
	case sqlite3.SQLITE_NOMEM:
		return &Fault{cause: err, way: "give the service more memory", passing: true}
	case sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN:
		return &Fault{cause: err, way: "this user must be able to write the database and its folder, on a disk that has room"}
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
	if f := (*Fault)(nil); errors.As(err, &f) && !f.passing {
		db.note(f)
	}
	return err
}

// note keeps the first fault, unless damage follows it.
func (db *DB) note(f *Fault) {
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

// mayWrite refuses to add to a damaged file, as a restore would take back what was
// acknowledged, and to go on after a fault while the disk has next to no room.
func (db *DB) mayWrite() error {
	if db.writer == nil {
		return nil // it is read-only, which the first statement says
	}
	if f := db.Fault(); f != nil && (f.Damaged || !db.hasRoom()) {
		return f
	}
	return db.boundLog()
}

func (db *DB) hasRoom() bool {
	var disk unix.Statfs_t
	return unix.Statfs(filepath.Dir(db.log.path), &disk) != nil || disk.Blocks == 0 || disk.Bavail*uint64(disk.Bsize) >= roomToGoOn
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
