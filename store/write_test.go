package store

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/fstest"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"countersign/store/scrub"
)

// writeTogether queues the changes behind one another, and returns each one's error and the
// numbers that they have left. A change that is nil gives up while it waits.
func writeTogether(t *testing.T, changes ...func(*Tx) error) (errs []error, stored []int) {
	synctest.Test(t, func(t *testing.T) {
		db, err := Open(t.Context(), filepath.Join(t.TempDir(), "db"), scrub.New(), fstest.MapFS{"migrations/1_a.sql": {Data: []byte(
			`CREATE TABLE numbers (n INTEGER PRIMARY KEY, parent INTEGER REFERENCES numbers DEFERRABLE INITIALLY DEFERRED)`)}})
		require.NoError(t, err)
		defer db.Close()
		errs = make([]error, len(changes))
		var writers sync.WaitGroup
		patience, giveUp := context.WithCancel(t.Context())
		db.writeLock <- struct{}{}
		for i, change := range changes {
			ctx := t.Context()
			if change == nil {
				ctx = patience
			}
			writers.Go(func() {
				errs[i] = db.Write(ctx, func(tx *Tx) error {
					tx.AfterCommit(func() {
						seen, err := Value[bool](db, `SELECT EXISTS (SELECT 1 FROM numbers WHERE n = ?)`, i)
						assert.True(t, err == nil && seen, "what follows a commit sees it")
					})
					return errors.Join(tx.Exec(`INSERT INTO numbers (n) VALUES (?)`, i), change(tx))
				})
			})
			synctest.Wait()
		}
		giveUp()
		synctest.Wait()
		<-db.writeLock
		writers.Wait()
		stored, err = Values[int](db, `SELECT n FROM numbers`)
		require.NoError(t, err)
	})
	return errs, stored
}

func succeeds(*Tx) error { return nil }

func TestOfWritersThatShareACommitExactlyTheSuccessfulAreStored(t *testing.T) {
	kinds := []func(*Tx) error{succeeds, succeeds, nil, func(*Tx) error { return errors.New("no") }}
	rapid.Check(t, func(r *rapid.T) {
		picks := rapid.SliceOfN(rapid.IntRange(0, len(kinds)-1), 1, 3*maxWritersPerCommit).Draw(r, "kinds")
		var changes []func(*Tx) error
		want := []int{}
		for i, pick := range picks {
			if changes = append(changes, kinds[pick]); pick < 2 {
				want = append(want, i)
			}
		}
		errs, stored := writeTogether(t, changes...)
		require.Equal(r, want, stored)
		for i, pick := range picks {
			require.Equal(r, pick < 2, errs[i] == nil, errs[i])
		}
	})
}

func TestALongQueueIsCutIntoSeveralCommits(t *testing.T) {
	commits := map[*commit]bool{}
	_, stored := writeTogether(t, slices.Repeat([]func(*Tx) error{func(tx *Tx) error {
		commits[tx.db.current] = true
		return nil
	}}, 2*maxWritersPerCommit+1)...)
	assert.Len(t, stored, 2*maxWritersPerCommit+1)
	assert.Len(t, commits, 3)
}

func TestNoWriterSucceedsInACommitThatFails(t *testing.T) {
	errs, stored := writeTogether(t, succeeds, succeeds, func(tx *Tx) error { return tx.Exec(`UPDATE numbers SET parent = 99`) })
	assert.Empty(t, stored)
	assert.NotContains(t, errs, nil)

	own := errors.New("its own")
	errs, stored = writeTogether(t, succeeds, succeeds, func(tx *Tx) error { return errors.Join(own, tx.Exec(`ROLLBACK`)) }, succeeds)
	assert.Equal(t, []int{3}, stored)
	assert.Equal(t, []error{errShared, errShared}, errs[:2])
	assert.ErrorIs(t, errs[2], own)
	assert.True(t, transient(errShared))
}

func TestNothingIsStoredAfterAFaultInTheSameTransaction(t *testing.T) {
	goesOn := func(tx *Tx) error {
		require.NoError(t, tx.Exec(`ROLLBACK`)) // as SQLite does on a full disk
		_ = tx.failed(errShared)
		assert.Error(t, tx.Exec(`INSERT INTO numbers (n) VALUES (99)`))
		return nil
	}
	for _, changes := range [][]func(*Tx) error{{goesOn}, {succeeds, goesOn}} {
		errs, stored := writeTogether(t, changes...)
		assert.Empty(t, stored)
		assert.NotContains(t, errs, nil)
	}
}
