package cli

import (
	"fmt"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/cmd/internal/app"
	"countersign/cmd/internal/config"
	"countersign/store"
	"countersign/store/health"
	"countersign/store/scrub"
)

func TestAPendingMigrationIsTriedOnACopyAndRefusedBesideAService(t *testing.T) {
	home, released := config.Home(t.TempDir()), app.Schemas
	defer func() { app.Schemas = released }()
	require.NoError(t, app.RefuseMigration(home))
	db, err := store.Open(t.Context(), home.Database(), scrub.New(), released...)
	require.NoError(t, err)
	defer db.Close()
	require.NoError(t, app.RefuseMigration(home))

	for script, want := range map[string]health.Status{`CREATE TABLE later (x)`: health.OK, `DROP TABLE missing`: health.Fail} {
		app.Schemas = append(slices.Clone(released), fstest.MapFS{"migrations/0001_later.sql": {Data: []byte(script)}})
		findings, err := (&program{secrets: scrub.New()}).rehearse(t.Context(), home)
		require.NoError(t, err)
		assert.Equal(t, want, findings[0].Status)
		assert.Contains(t, findings[0].Detail, fmt.Sprint("format ", store.Format))
		assert.ErrorContains(t, app.RefuseMigration(home), "older release", "the home keeps its format")
		assert.NoDirExists(t, home.Path("backups/.scratch"))
	}
}
