package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"
)

const (
	// SQLite restarts its write-ahead log only at a moment without readers. Past checkpointAt bytes a
	// writer waits briefly for such a moment, and past logLimit the write is refused.
	checkpointAt = 32 << 20
	logLimit     = 1 << 30

	// sparePages is how many free pages Shrink leaves in the file for new rows.
	sparePages = 256
	// betweenBatches lets another process, which polls for the write lock, have its turn.
	betweenBatches = 50 * time.Millisecond
)

// A writeAheadLog tracks the size of SQLite's log. DB.writeLock guards it.
type writeAheadLog struct {
	path                string
	checkpointAt, limit int64
	// stuckAt is its size when a reader last prevented a checkpoint.
	stuckAt int64
}

// limitLog checkpoints a long log into the main file. The caller holds writeLock.
func (db *DB) limitLog() error {
	log := &db.log
	var size int64
	if info, err := os.Stat(log.path); err == nil {
		size = info.Size()
	}
	if size < log.stuckAt {
		log.stuckAt = 0
	}
	if size <= min(log.stuckAt+log.checkpointAt, log.limit) {
		return nil
	}
	if blocked, err := db.checkpoint(); err != nil || !blocked {
		return err
	}
	if log.stuckAt = size; size <= log.limit {
		return nil
	}
	return db.failed(&Fault{
		cause:  fmt.Errorf("the database's log has reached its limit of %d MiB", log.limit>>20),
		advice: "another program keeps a read of the database open: close it",
	})
}

// checkpoint waits only briefly for readers, and reports whether one blocked it.
func (db *DB) checkpoint() (blocked bool, err error) {
	// This pragma acts when it is prepared, so it must bypass the statement cache.
	if _, err := db.writer.ExecContext(context.Background(), `PRAGMA busy_timeout = 250`); err != nil {
		return false, err
	}
	var frames int
	blocked, err = One(&Tx{db: db}, func(busy *bool) []any { return []any{busy, &frames, &frames} }, `PRAGMA wal_checkpoint(TRUNCATE)`)
	_, resetErr := db.writer.ExecContext(context.Background(), `PRAGMA busy_timeout = 10000`)
	return blocked, errors.Join(err, resetErr)
}

// InBatches calls batch, each time in a transaction of its own and with a pause for other
// writers between, until it reports that there is no more.
func (db *DB) InBatches(ctx context.Context, batch func(*Tx) (more bool, err error)) error {
	for {
		var more bool
		err := db.Write(ctx, func(tx *Tx) (err error) {
			more, err = batch(tx)
			return err
		})
		if err != nil || !more {
			return err
		}
		Sleep(ctx, betweenBatches)
	}
}

// Shrink gives the pages that deletions have freed back to the disk, a MiB at a time.
func (db *DB) Shrink(ctx context.Context) error {
	return db.InBatches(ctx, func(tx *Tx) (bool, error) {
		free, err := Value[int](tx, `PRAGMA freelist_count`)
		if err != nil || free <= sparePages {
			return false, err
		}
		if err := tx.Exec(`PRAGMA incremental_vacuum(256)`); err != nil {
			return false, err
		}
		left, err := Value[int](tx, `PRAGMA freelist_count`)
		return left < free, err
	})
}

// Size returns the bytes that the database takes after a checkpoint.
func (db *DB) Size() (int64, error) {
	return Value[int64](db, `SELECT page_count * page_size FROM pragma_page_count, pragma_page_size`)
}
