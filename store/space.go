package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"
)

const (
	// SQLite starts its log afresh only at a moment without readers. Past foldLogAt
	// bytes a writer waits briefly for one, and past logLimit it is refused.
	foldLogAt = 32 << 20
	logLimit  = 1 << 30

	// sparePages stay in the file, for the next day's rows.
	sparePages = 256
	// betweenBatches lets another process, which polls for the write lock, have its turn.
	betweenBatches = 50 * time.Millisecond
)

// A writeAheadLog is guarded by the turn to write.
type writeAheadLog struct {
	path          string
	foldAt, limit int64
	// stuckAt is its size when a reader last kept it from being folded.
	stuckAt int64
}

// boundLog folds a long log into the main file. It needs the turn to write.
func (db *DB) boundLog() error {
	log := &db.log
	var size int64
	if info, err := os.Stat(log.path); err == nil {
		size = info.Size()
	}
	if size < log.stuckAt {
		log.stuckAt = 0
	}
	if size <= min(log.stuckAt+log.foldAt, log.limit) {
		return nil
	}
	tx := &Tx{db: db}
	var busy, frames int
	// A pragma acts when it is prepared, so these are not kept.
	wait := func(pragma string) error {
		_, err := db.writer.ExecContext(context.Background(), pragma)
		return err
	}
	err := wait(`PRAGMA busy_timeout = 250`)
	if err == nil {
		_, err = One(tx, func(*struct{}) []any { return []any{&busy, &frames, &frames} }, `PRAGMA wal_checkpoint(TRUNCATE)`)
	}
	if err := errors.Join(err, wait(`PRAGMA busy_timeout = 10000`)); err != nil || busy == 0 {
		return err
	}
	if log.stuckAt = size; size <= log.limit {
		return nil
	}
	return db.failed(&Fault{
		cause: fmt.Errorf("the database's log has reached its limit of %d MiB", log.limit>>20),
		way:   "another program keeps a read of the database open: close it",
	})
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

// Size returns the bytes that the database takes once its log is folded in.
func (db *DB) Size() (int64, error) {
	return Value[int64](db, `SELECT page_count * page_size FROM pragma_page_count, pragma_page_size`)
}
