package setup

import (
	"io"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/cmd/internal/app"
	"countersign/cmd/internal/config"
	"countersign/store"
	"countersign/store/scrub"
)

func TestInitDoesNotMigrateUnderARunningService(t *testing.T) {
	home, released := config.Home(t.TempDir()), app.Schemas
	defer func() { app.Schemas = released }()
	db, err := store.Open(t.Context(), home.Database(), scrub.New(), released...)
	require.NoError(t, err)
	defer db.Close()
	service, err := store.Lock(home.Lock())
	require.NoError(t, err)
	defer service.Close()
	app.Schemas = append(slices.Clone(released), fstest.MapFS{"migrations/0001_later.sql": {Data: []byte(`CREATE TABLE later (x)`)}})

	t.Setenv("MODEL_KEY", "a key of some length")
	w := Wizard{Home: home, Secrets: scrub.New(), Ask: &Prompter{out: io.Discard},
		Options: Options{Unattended: true, NoCheck: true, Store: true, Slot: "file", APIKey: "env:MODEL_KEY"}}
	_, err = w.Run(t.Context())
	assert.ErrorContains(t, err, "older release")
	_, outdated, err := app.FormatOf(home.Database())
	require.NoError(t, err)
	assert.True(t, outdated, "the database was not migrated")
}
