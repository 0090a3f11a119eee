package store

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"time"
)

// maxWritersPerCommit bounds how long the first of several writers waits for the commit that they share.
const maxWritersPerCommit = 64

// errShared stands for another writer's error, which callers must not take for their own.
var errShared = errors.New("the database failed during another change, and undid this one with it")

// A commit is an open SQLite transaction. Writers that queue behind its first join it, each
// under a savepoint, so that one sync to disk serves them all.
type commit struct {
	writers int
	// err is set before done is closed.
	err  error
	done chan struct{}
}

// Write runs change in a transaction, and commits unless it returns an error or
// panics. The context limits only the wait for other writers.
//
// The change must read through its [Tx]: the writers just before it may not have committed yet.
func (db *DB) Write(ctx context.Context, change func(*Tx) error) error {
	if err := db.lockWriter(ctx); err != nil {
		return err
	}
	tx := &Tx{db: db, Now: time.Now().Truncate(time.Millisecond)}
	write := tx.lead
	if db.current != nil {
		write = tx.join
	}
	if err := write(change); err != nil {
		return err
	}
	for _, f := range tx.after {
		f()
	}
	db.workers.wake(func(w *worker) bool { return !w.inTx && slices.Contains(tx.topics, w.topic) })
	return nil
}

func (db *DB) lockWriter(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	db.queued.Add(1)
	defer db.queued.Add(-1)
	select {
	case db.writeLock <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// lead begins a commit, runs change, lets the waiting writers join, and commits. Like join, it is called
// with writeLock held, and releases it.
func (tx *Tx) lead(change func(*Tx) error) error {
	db := tx.db
	defer func() { <-db.writeLock }()
	if err := db.mayWrite(); err != nil {
		return err
	}
	if err := tx.Exec(`BEGIN IMMEDIATE`); err != nil {
		return err
	}
	tx.Now = time.Now().Truncate(time.Millisecond) // another process may have made it wait
	c := &commit{writers: 1, done: make(chan struct{})}
	db.current = c
	err := CatchPanic(func() error { return change(tx) })
	if err = cmp.Or(tx.fault, err); err != nil {
		db.finish(err)
		return err
	}
	if tx.wakeJoiners() {
		runtime.Gosched() // lets the woken workers queue up before the check below
	}
	if db.queued.Load() > 0 {
		<-db.writeLock
		db.writeLock <- struct{}{} // taken again after the writers that wait now
	}
	if db.current == c {
		db.finish(nil)
	}
	return c.err
}

// join runs change inside the open commit. It returns only once that has ended, even if change failed, as
// the failure may depend on the other writers' uncommitted changes.
func (tx *Tx) join(change func(*Tx) error) error {
	db, c := tx.db, tx.db.current
	failure, broken := tx.Try(func() error { return change(tx) })
	tx.wakeJoiners()
	c.writers++
	if broken != nil {
		db.finish(errShared)
	} else if c.writers == maxWritersPerCommit {
		db.finish(nil)
	}
	<-db.writeLock
	<-c.done
	return cmp.Or(broken, c.err, failure)
}

// wakeJoiners wakes those of the transaction's workers whose step is a transaction too. They need not wait
// for its commit, and save a sync by joining it.
func (tx *Tx) wakeJoiners() bool {
	return tx.db.workers.wake(func(w *worker) bool { return w.inTx && slices.Contains(tx.topics, w.topic) })
}

// finish ends the open commit, and rolls it back if there is a cause.
func (db *DB) finish(cause error) {
	tx, c := &Tx{db: db}, db.current
	if c.err = cause; cause == nil {
		c.err = tx.Exec(`COMMIT`)
	}
	if c.err != nil {
		// This fails only when SQLite has rolled back already, as on a full disk.
		_ = tx.Exec(`ROLLBACK`)
	}
	db.current = nil
	close(c.done)
}

// outsideTx runs f on the writer's connection, outside any transaction.
func (db *DB) outsideTx(ctx context.Context, f func(*Tx) error) error {
	if err := db.lockWriter(ctx); err != nil {
		return err
	}
	defer func() { <-db.writeLock }()
	if db.current != nil {
		db.finish(nil)
	}
	return f(&Tx{db: db})
}
