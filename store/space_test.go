package store

import (
	"database/sql"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/store/scrub"
)

func openBlobs(t *testing.T) (db *DB, path string, add func() error) {
	path = filepath.Join(t.TempDir(), "c.db")
	db, err := Open(t.Context(), path, scrub.New(), fstest.MapFS{"migrations/1_a.sql": {Data: []byte(`CREATE TABLE blobs (data)`)}})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	return db, path, func() error {
		return db.Write(t.Context(), func(tx *Tx) error { return tx.Exec(`INSERT INTO blobs VALUES (zeroblob(256 << 10))`) })
	}
}

func sizeOf(t *testing.T, path string) int64 {
	info, err := os.Stat(path)
	require.NoError(t, err)
	return info.Size()
}

func TestTheLogIsBoundedBesideALongReader(t *testing.T) {
	db, path, add := openBlobs(t)
	db.log.checkpointAt, db.log.limit = 1<<20, 3<<20
	for range 16 {
		require.NoError(t, add())
		require.Less(t, sizeOf(t, path+"-wal"), int64(3<<19))
	}

	other, err := sql.Open("sqlite", dsn(path)+readerPragmas)
	require.NoError(t, err)
	defer other.Close()
	rows, err := other.QueryContext(t.Context(), `SELECT rowid FROM blobs`)
	require.NoError(t, err)
	defer rows.Close()
	require.True(t, rows.Next(), rows.Err())
	stored := 16
	for err = add(); err == nil && stored < 64; err = add() {
		stored++
	}
	assert.ErrorContains(t, err, "keeps a read of the database open: close it")
	assert.True(t, transient(err))
	assert.NotNil(t, db.Fault())
	assert.Less(t, sizeOf(t, path+"-wal"), int64(7<<19))

	require.NoError(t, rows.Close())
	require.NoError(t, db.Recover(t.Context(), func(tx *Tx) error { return tx.Exec(`INSERT INTO blobs VALUES (1)`) }))
	assert.Nil(t, db.Fault())
	assert.Less(t, sizeOf(t, path+"-wal"), int64(1<<20))
	n, err := Value[int](db, `SELECT count(*) FROM blobs`)
	require.NoError(t, err)
	assert.Equal(t, stored+1, n)
	timeout, err := Value[int](&Tx{db: db}, `PRAGMA busy_timeout`)
	require.NoError(t, err)
	assert.Equal(t, 10000, timeout)
}

func TestShrinkGivesSpaceBack(t *testing.T) {
	db, _, add := openBlobs(t)
	for range 20 {
		require.NoError(t, add())
	}
	require.NoError(t, db.Write(t.Context(), func(tx *Tx) error { return tx.Exec(`DELETE FROM blobs`) }))
	require.NoError(t, db.Shrink(t.Context()))
	pages, err := Value[int](db, `PRAGMA page_count`)
	require.NoError(t, err)
	assert.Less(t, pages, sparePages+10)
}
