// Package store is Countersign's one SQLite file: opening it, transactions, migrations,
// and waking the workers that a commit concerns. It knows no domain type.
//
// A commit is on disk before [DB.Write] returns. There is one writer at a time, so a
// transaction never waits on the network. Times are stored as Unix milliseconds, and
// the zero time as 0.
//
// This package is not part of the promised API and may change.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"sync/atomic"

	_ "modernc.org/sqlite" // the driver

	"countersign/store/scrub"
)

const (
	maxReaders = 4
	// Another process, such as the CLI, holds the write lock for milliseconds.
	commonPragmas = "_dqs=0&_pragma=busy_timeout(10000)"
	readerPragmas = commonPragmas + "&mode=ro"
	writerPragmas = commonPragmas + "&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)" +
		"&_pragma=foreign_keys(1)&_pragma=secure_delete(FAST)&_pragma=journal_size_limit(16777216)" +
		// Writers that share a commit each have a savepoint, whose journal would go to a file.
		"&_pragma=temp_store(MEMORY)"
)

// A DB is an open database. As a [Querier] it reads what has been committed.
type DB struct {
	// Secrets masks credentials in text that is about to be stored or shown.
	Secrets *scrub.Scrubber

	readers    *sql.DB
	reads      statements
	writerPool *sql.DB
	writer     *sql.Conn
	writes     statements
	// writeLock is a lock that a context can stop waiting for.
	writeLock chan struct{}
	// queued counts the writers that wait for writeLock.
	queued atomic.Int32
	// writeLock guards these three.
	current       *commit
	log           writeAheadLog
	othersVersion int64

	workers workerSet
	fault   atomic.Pointer[Fault]
}

// Open opens or creates the database at path, and brings it up to date with the
// schemas (see [Schema]). A database from a newer release is refused untouched.
func Open(ctx context.Context, path string, secrets *scrub.Scrubber, schemas ...Schema) (*DB, error) {
	db := &DB{Secrets: secrets, writeLock: make(chan struct{}, 1)}
	if err := db.open(ctx, path, schemas); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, explain(err)), db.Close())
	}
	return db, nil
}

func (db *DB) open(ctx context.Context, path string, schemas []Schema) error {
	known, err := readMigrations(schemas)
	if err != nil {
		return err
	}
	if path, err = filepath.Abs(path); err != nil {
		return err
	}
	if err := createPrivate(path); err != nil {
		return err
	}
	if err := db.openReaders(dsn(path) + readerPragmas); err != nil {
		return err
	}
	// Merely opening the writer can change the file, so a reader looks first.
	plan, err := planMigrations(db, known)
	if err != nil {
		return err
	}

	pragmas := writerPragmas
	if plan.format == 0 {
		// Only a new file can be made able to shrink, and asking for it is a write.
		pragmas += "&_auto_vacuum=INCREMENTAL"
	}
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return err
	}
	db.log = writeAheadLog{path: path + "-wal", checkpointAt: checkpointAt, limit: logLimit}
	if db.writerPool, err = sql.Open("sqlite", dsn(path)+pragmas); err != nil {
		return err
	}
	if db.writer, err = db.writerPool.Conn(ctx); err != nil {
		return err
	}
	db.writes.prepare = db.writer.PrepareContext
	if !plan.outdated() {
		return nil
	}
	return db.migrate(ctx, known)
}

func dsn(path string) string { return "file:" + (&url.URL{Path: path}).EscapedPath() + "?" }

// OpenReadOnly opens a database of any format, and neither creates nor changes it. The
// error for an absent one wraps [fs.ErrNotExist]. Every write to the result fails.
func OpenReadOnly(path string, secrets *scrub.Scrubber) (*DB, error) {
	path, err := filepath.Abs(path)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return nil, err
	}
	db := &DB{Secrets: secrets, writeLock: make(chan struct{}, 1)}
	db.writes.prepare = func(context.Context, string) (*sql.Stmt, error) {
		return nil, errors.New("the database was opened for reading only")
	}
	if err := db.openReaders(tracelessDSN(path) + "&_pragma=query_only(1)"); err != nil {
		return nil, err
	}
	return db, nil
}

// tracelessDSN returns the data source name that reads a database and changes nothing on disk. Without a
// log it is read-write, as a read-only connection would leave its side files behind. With a log it is
// read-only, as any other connection would checkpoint the log.
func tracelessDSN(path string) string {
	if _, err := os.Stat(path + "-wal"); errors.Is(err, fs.ErrNotExist) {
		return dsn(path) + commonPragmas + "&mode=rw"
	}
	return dsn(path) + readerPragmas
}

func (db *DB) openReaders(source string) (err error) {
	if db.readers, err = sql.Open("sqlite", source); err != nil {
		return err
	}
	db.readers.SetMaxOpenConns(maxReaders)
	db.readers.SetMaxIdleConns(maxReaders)
	db.reads.prepare = db.readers.PrepareContext
	return nil
}

// createPrivate makes the file before SQLite does, as its side files inherit the mode.
func createPrivate(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	// An existing file is never opened here: closing it would drop this process's locks.
	f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return f.Close()
}

// Close closes the database. Nothing may be using it.
func (db *DB) Close() error {
	errs := []error{db.reads.close(), db.writes.close()}
	if db.readers != nil {
		errs = append(errs, db.readers.Close())
	}
	// The writer goes last, so that it can checkpoint the log into the main file.
	if db.writer != nil {
		errs = append(errs, db.writer.Close())
	}
	if db.writerPool != nil {
		errs = append(errs, db.writerPool.Close())
	}
	return errors.Join(errs...)
}

func (db *DB) statement(query string) (*sql.Stmt, error) { return db.reads.get(query) }
