package jobs

import (
	"time"

	"countersign/store"
)

// ReadEntry does the first half of indexing a job, and returns the second.
func ReadEntry(q store.Querier, job string) (save func(*store.Tx) error, err error) {
	e, err := newEntry(q, job, time.UTC)
	return e.save, err
}
