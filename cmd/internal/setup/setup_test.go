package setup

import (
	"io"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/cmd/internal/app"
	"countersign/cmd/internal/config"
	"countersign/engine/module"
	"countersign/store"
	"countersign/store/scrub"
)

func TestInitDoesNotMigrateUnderARunningService(t *testing.T) {
	home := config.Home(t.TempDir())
	db, err := store.Open(t.Context(), home.Database(), scrub.New(), app.Schemas(nil)...)
	require.NoError(t, err)
	defer db.Close()
	service, err := store.Lock(home.Lock())
	require.NoError(t, err)
	defer service.Close()
	modules := module.Set{later(`CREATE TABLE later (x)`)}

	t.Setenv("MODEL_KEY", "a key of some length")
	w := Wizard{Home: home, Plugins: config.Plugins{Modules: modules}, Secrets: scrub.New(), Ask: &Prompter{out: io.Discard},
		Options: Options{Unattended: true, NoCheck: true, Store: true, Slot: "file", APIKey: "env:MODEL_KEY"}}
	_, err = w.Run(t.Context())
	assert.ErrorContains(t, err, "older release")
	_, outdated, err := app.FormatOf(home.Database(), modules)
	require.NoError(t, err)
	assert.True(t, outdated, "the database was not migrated")
}

// later is a module that a later release has added.
type later string

func (later) Name() string { return "later" }

func (l later) Schema() store.Schema {
	return fstest.MapFS{"migrations/0001_later.sql": {Data: []byte(l)}}
}
