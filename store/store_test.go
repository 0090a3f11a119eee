package store_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/store"
	"countersign/store/scrub"
	"countersign/store/storetest"
)

func schema(scripts ...string) fstest.MapFS {
	files := fstest.MapFS{}
	for i, script := range scripts {
		files["migrations/000"+string(rune('1'+i))+"_test.sql"] = &fstest.MapFile{Data: []byte(script)}
	}
	return files
}

const notes = `CREATE TABLE notes (text TEXT, at INTEGER);`

func count(t *testing.T, q store.Querier) int {
	n, err := store.Value[int](q, `SELECT count(*) FROM notes`)
	require.NoError(t, err)
	return n
}

func addNote(tx *store.Tx) error { return tx.Exec(`INSERT INTO notes VALUES ('x', ?)`, tx.Now) }

func TestWriterIsDurableAndFilesArePrivate(t *testing.T) {
	path := filepath.Join(t.TempDir(), "odd ?#% name", "c.db")
	db, err := store.Open(t.Context(), path, scrub.New(), schema(notes))
	require.NoError(t, err)
	defer db.Close()
	storetest.Write(t, db, func(tx *store.Tx) error {
		for pragma, want := range map[string]string{"journal_mode": "wal", "synchronous": "2", "foreign_keys": "1", "busy_timeout": "10000"} {
			got, err := store.Value[string](tx, "PRAGMA "+pragma)
			require.NoError(t, err)
			assert.Equal(t, want, got, pragma)
		}
		return nil
	})
	for _, name := range []string{path, path + "-wal"} {
		info, err := os.Stat(name)
		require.NoError(t, err)
		assert.Equal(t, os.FileMode(0o600), info.Mode().Perm(), name)
	}
	_, err = store.Value[int](db, `INSERT INTO notes VALUES ('x', 0) RETURNING 1`)
	assert.Error(t, err, "readers cannot write")
}

func TestMigrations(t *testing.T) {
	path := filepath.Join(t.TempDir(), "c.db")
	open := func(scripts ...string) (*store.DB, error) {
		return store.Open(t.Context(), path, scrub.New(), schema(scripts...))
	}
	db, err := open(notes)
	require.NoError(t, err)
	storetest.Write(t, db, addNote)
	require.NoError(t, db.Close())

	_, err = open(notes, `DELETE FROM notes; this is not SQL`)
	require.ErrorContains(t, err, "test/0002_test.sql")

	db, err = open(notes, `ALTER TABLE notes ADD COLUMN more TEXT`)
	require.NoError(t, err)
	assert.Equal(t, 1, count(t, db), "a failed migration changes nothing")
	require.NoError(t, db.Close())

	before, err := os.ReadFile(path)
	require.NoError(t, err)
	_, err = open(notes)
	require.ErrorContains(t, err, "newer release (it has the migration test/0002_test.sql")
	after, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, before, after)
}

func TestANewPackageGetsItsTablesInAnExistingDatabase(t *testing.T) {
	path := filepath.Join(t.TempDir(), "c.db")
	old := schema(notes, `ALTER TABLE notes ADD COLUMN more TEXT`)
	added := fstest.MapFS{"migrations/0001_x.sql": {Data: []byte(`CREATE TABLE x (n)`)}}
	// The last build lacks the package again, as one does that leaves a feature out.
	for i, schemas := range [][]store.Schema{{old}, {old, added}, {old}, {old, added}} {
		db, err := store.Open(t.Context(), path, scrub.New(), schemas...)
		require.NoError(t, err)
		_, err = store.Value[int](db, `SELECT count(*) FROM x`)
		assert.Equal(t, i > 0, err == nil, "build %d: %v", i, err)
		require.NoError(t, db.Close())
	}
}

func TestFaultySequencesAreRefused(t *testing.T) {
	for want, schemas := range map[string][]store.Schema{
		"must start with 0001_": {fstest.MapFS{"migrations/0002_x.sql": {}}},
		"must start with 0002_": {fstest.MapFS{"migrations/0001_x.sql": {}, "migrations/0003_y.sql": {}}},
		"two packages begin":    {schema(notes), schema(notes)},
		"has no file":           {fstest.MapFS{}},
	} {
		_, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "c.db"), scrub.New(), schemas...)
		assert.ErrorContains(t, err, want)
	}
}

func TestDamagedFileIsNamed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "c.db")
	require.NoError(t, os.WriteFile(path, []byte("this is a text file, and long enough to have a header"), 0o600))
	_, err := store.Open(t.Context(), path, scrub.New(), schema(notes))
	assert.ErrorContains(t, err, "damaged")
}

func TestFailureAndPanicLeaveNothing(t *testing.T) {
	db := storetest.Open(t, schema(notes))
	refused := errors.New("refused")
	for _, end := range []func() error{func() error { return refused }, func() error { panic("bug") }} {
		change := func(tx *store.Tx) error {
			require.NoError(t, addNote(tx))
			tx.AfterCommit(func() { t.Error("ran without a commit") })
			return end()
		}
		require.Error(t, db.Write(t.Context(), change))
		storetest.Write(t, db, func(tx *store.Tx) error {
			failure, broken := tx.Try(func() error { return change(tx) })
			assert.Error(t, failure)
			return broken
		})
	}
	assert.Zero(t, count(t, db))
}

func TestTimesRoundTrip(t *testing.T) {
	db := storetest.Open(t, schema(notes))
	for _, at := range []time.Time{{}, time.UnixMilli(1798000000123).UTC()} {
		got, err := store.Value[time.Time](db, `SELECT ?`, at)
		require.NoError(t, err)
		assert.Equal(t, at, got)
	}
}

func TestWorkerSleepsUntilWokenOrDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := storetest.Open(t, schema(notes))
		start := time.Now()
		var steps []time.Duration
		ctx, stop := context.WithCancel(t.Context())
		var worker sync.WaitGroup
		worker.Go(func() {
			db.Work(ctx, "notes", func(context.Context) (time.Time, error) {
				steps = append(steps, time.Since(start))
				switch len(steps) {
				case 1:
					return start.Add(5 * time.Second), nil
				case 2:
					return time.Time{}, errors.New("disk trouble")
				}
				return time.Time{}, nil
			})
		})
		time.Sleep(time.Hour)
		storetest.Write(t, db, func(tx *store.Tx) error { tx.Wake("notes"); return nil })
		synctest.Wait()
		stop()
		worker.Wait()
		assert.Equal(t, []time.Duration{0, 5 * time.Second, 5250 * time.Millisecond, time.Hour}, steps)
	})
}

func TestOnlyAnotherProcessesCommitIsNoticed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "c.db")
		var dbs [2]*store.DB
		for i := range dbs {
			db, err := store.Open(t.Context(), path, scrub.New(), schema(notes))
			require.NoError(t, err)
			defer db.Close()
			dbs[i] = db
		}
		ctx, stop := context.WithCancel(t.Context())
		var workers sync.WaitGroup
		seen := 0
		dbs[0].NoticeOtherWriters(ctx)
		workers.Go(func() {
			dbs[0].Work(ctx, "notes", func(context.Context) (time.Time, error) {
				seen = count(t, dbs[0])
				return time.Time{}, nil
			})
		})
		for writer, want := range []int{0, 2} {
			synctest.Wait()
			storetest.Write(t, dbs[writer], addNote)
			dbs[0].NoticeOtherWriters(ctx)
			synctest.Wait()
			assert.Equal(t, want, seen)
		}
		stop()
		workers.Wait()
	})
}

func TestLockHasOneHolder(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	locked := func() bool {
		held, err := store.Locked(path)
		require.NoError(t, err)
		return held
	}
	assert.False(t, locked())
	lock, err := store.Lock(path)
	require.NoError(t, err)
	assert.True(t, locked())
	_, err = store.Lock(path)
	require.ErrorIs(t, err, store.ErrLocked)
	require.NoError(t, lock.Close())
	assert.False(t, locked())
}
