package backup

import (
	"database/sql"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheOperatorsDatabasesAreBackedUpAsOfOneInstant(t *testing.T) {
	scene(t, func(w *world) {
		open := func(path string) *sql.DB {
			require.NoError(w, os.MkdirAll(filepath.Dir(path), 0o700))
			db, err := sql.Open("sqlite", path)
			require.NoError(w, err)
			db.SetMaxOpenConns(1)
			return db
		}
		value := func(db *sql.DB, query string) (text string) {
			require.NoError(w, db.QueryRowContext(w.Context(), query).Scan(&text))
			return text
		}
		outside := filepath.Join(w.TempDir(), "far.db")
		modes := map[string]string{"data/shop/orders.db": "wal", "notes.sqlite": "delete", "linked.db": "wal"}
		require.NoError(w, os.Symlink(outside, filepath.Join(w.Home, "linked.db")))
		for name, mode := range modes {
			db := open(filepath.Join(w.Home, name))
			defer db.Close()
			// One row is committed, in WAL mode only to the log, and a second is not.
			_, err := db.ExecContext(w.Context(), `PRAGMA journal_mode = `+mode+`; CREATE TABLE t (n); INSERT INTO t VALUES (1); BEGIN; INSERT INTO t VALUES (2)`)
			require.NoError(w, err)
		}
		require.NoError(w, os.WriteFile(filepath.Join(w.Home, "data/broken.db"), []byte(sqliteHeader+"and no more"), 0o600))

		to := w.restoreFiles()
		for name, mode := range modes {
			beside, err := filepath.Glob(filepath.Join(to, name) + "-*")
			require.NoError(w, err)
			assert.Empty(w, beside)
			restored := open(filepath.Join(to, name))
			defer restored.Close()
			assert.Equal(w, "1", value(restored, `SELECT group_concat(n) FROM t`), name)
			live := open(filepath.Join(w.Home, name))
			defer live.Close()
			assert.Equal(w, mode, value(live, `PRAGMA journal_mode`), "the backup leaves it as it is")
		}
		assert.FileExists(w, filepath.Join(to, "data/broken.db"))
	})
}
