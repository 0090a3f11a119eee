package backup

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/store"
	"countersign/store/storetest"
)

func TestTheOldestBackupGoesFirstWhateverTheClockSaid(t *testing.T) {
	scene(t, func(w *world) {
		w.serve(time.Hour)
		const madeWhileAhead = "auto-20010204-000000.age"
		require.NoError(w, os.WriteFile(filepath.Join(w.Dir, madeWhileAhead), nil, 0o600))
		storetest.Write(t, w.DB, func(tx *store.Tx) error {
			return Receipt{File: filepath.Join(w.Dir, madeWhileAhead)}.Record(tx, bySystem, subject)
		})
		w.serve(25 * time.Hour)
		assert.Equal(w, []string{"auto-20000102-010000.age", madeWhileAhead}, w.automaticNames())
	})
}
