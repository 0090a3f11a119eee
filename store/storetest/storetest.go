// Package storetest opens real databases for tests.
//
// This package is not part of the promised API and may change.
package storetest

import (
	"context"
	"path/filepath"
	"testing"

	"countersign/store"
	"countersign/store/scrub"
)

// Open returns a new database that is closed when the test ends.
func Open(t testing.TB, schemas ...store.Schema) *store.DB {
	t.Helper()
	db, err := store.Open(context.Background(), filepath.Join(t.TempDir(), "test.db"), scrub.New(), schemas...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := db.Close(); err != nil {
			t.Error(err)
		}
	})
	return db
}

// Write commits change, or fails the test.
func Write(t testing.TB, db *store.DB, change func(*store.Tx) error) {
	t.Helper()
	if err := db.Write(context.Background(), change); err != nil {
		t.Fatal(err)
	}
}
