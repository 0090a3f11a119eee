package cli

import (
	"fmt"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/cmd/internal/app"
	"countersign/cmd/internal/config"
	"countersign/engine/module"
	"countersign/store"
	"countersign/store/health"
	"countersign/store/scrub"
)

func TestAPendingMigrationIsTriedOnACopyAndRefusedBesideAService(t *testing.T) {
	home := config.Home(t.TempDir())
	require.NoError(t, app.RefuseMigration(home, nil))
	db, err := store.Open(t.Context(), home.Database(), scrub.New(), app.Schemas(nil)...)
	require.NoError(t, err)
	defer db.Close()
	require.NoError(t, app.RefuseMigration(home, nil))

	for script, want := range map[string]health.Status{`CREATE TABLE later (x)`: health.OK, `DROP TABLE missing`: health.Fail} {
		modules := module.Set{later(script)}
		results, err := (&program{home: home, secrets: scrub.New(), plugins: config.Plugins{Modules: modules}}).tryUpgrade(t.Context())
		require.NoError(t, err)
		assert.Equal(t, want, results[0].Status)
		assert.Contains(t, results[0].Detail, fmt.Sprint("format ", store.Format))
		assert.ErrorContains(t, app.RefuseMigration(home, modules), "older release", "the home keeps its format")
		assert.NoDirExists(t, home.Path("backups/.scratch"))
	}
}

// later is a module that a later release has added.
type later string

func (later) Name() string { return "later" }

func (l later) Schema() store.Schema {
	return fstest.MapFS{"migrations/0001_later.sql": {Data: []byte(l)}}
}
