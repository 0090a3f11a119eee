package store

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/store/health"
	"countersign/store/scrub"
)

func TestChecksLeaveEveryKindOfDatabaseAsItWas(t *testing.T) {
	first := fstest.MapFS{"migrations/1_a.sql": {Data: []byte(`CREATE TABLE a (x TEXT PRIMARY KEY); INSERT INTO a VALUES ('x')`)}}
	second := fstest.MapFS{"migrations/1_b.sql": {Data: []byte(`CREATE TABLE b (x)`)}}
	shorter := fstest.MapFS{"migrations/1_a.sql": first["migrations/1_a.sql"]}
	first["migrations/2_more.sql"] = &fstest.MapFile{Data: []byte(`SELECT 1`)}
	for name, c := range map[string]struct {
		known  []Schema
		spoil  func([]byte)
		status health.Status
		says   string
	}{
		"sound":   {[]Schema{first}, func([]byte) {}, health.OK, "sound"},
		"older":   {[]Schema{first, second}, func([]byte) {}, health.Warn, "older format"},
		"newer":   {[]Schema{shorter}, func([]byte) {}, health.Fail, "newer release"},
		"damaged": {[]Schema{first}, func(b []byte) { clear(b[len(b)-4096:]) }, health.Fail, "damaged"},
		"foreign": {[]Schema{first}, func(b []byte) { copy(b, "not a database") }, health.Fail, "cannot be read"},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "test.db")
			db, err := Open(t.Context(), path, scrub.New(), first)
			require.NoError(t, err)
			require.NoError(t, db.Close())
			before, err := os.ReadFile(path)
			require.NoError(t, err)
			c.spoil(before)
			require.NoError(t, os.WriteFile(path, before, 0o600))

			db, err = OpenReadOnly(path, scrub.New())
			require.NoError(t, err)
			results, usable := db.Checks(t.Context(), c.known...)
			require.ErrorContains(t, db.Write(t.Context(), func(*Tx) error { return nil }), "reading only")
			require.NoError(t, db.Close())

			assert.Equal(t, c.status == health.OK, usable)
			var details string
			for _, f := range results {
				if f.Status == c.status {
					details += f.Detail
				}
			}
			assert.Contains(t, details, c.says)
			after, err := os.ReadFile(path)
			require.NoError(t, err)
			assert.True(t, bytes.Equal(before, after))
			files, _ := filepath.Glob(path + "*")
			assert.Equal(t, []string{path}, files)
		})
	}
}

func TestOpenReadOnlyCreatesNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "test.db")
	_, err := OpenReadOnly(path, scrub.New())
	require.ErrorIs(t, err, fs.ErrNotExist)
	assert.NoFileExists(t, path)
}

func TestDiskThresholds(t *testing.T) {
	for free, want := range map[uint64]health.Status{0: health.Fail, diskFull: health.Warn, diskLow: health.OK} {
		assert.Equal(t, want, checkFreeSpace("home", free).Status, free)
	}
	assert.Contains(t, DiskChecks(filepath.Join(t.TempDir(), "not", "yet"))[0].Detail, "MiB are free")
}
