package doctor_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/cmd/internal/app"
	"countersign/cmd/internal/config"
	"countersign/cmd/internal/doctor"
	"countersign/engine/model/modeltest"
	"countersign/store/audit"
	"countersign/store/health"
	"countersign/store/scrub"
	"countersign/store/vault"
)

// open returns the options of a caller inside a service whose model key is in the vault.
func open(t testing.TB) doctor.Options {
	server := modeltest.NewServer(t)
	o := doctor.Options{Home: config.Home(t.TempDir()), Secrets: scrub.New(), By: audit.Person("alice", "admin", "test")}
	text := fmt.Sprintf("[model]\nbase_url = %q\nname = %q\napi_key = 'secret:model'\n", server.URL, modeltest.Model)
	require.NoError(t, os.WriteFile(o.Home.ConfigFile(), []byte(text), 0o600))
	c, err := config.Load(o.Home, o.Plugins)
	require.NoError(t, err)
	o.App, err = app.Open(t.Context(), vault.Options{Home: string(o.Home), Backend: vault.File}, o.Secrets, nil)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, o.App.Close()) })
	require.NoError(t, o.App.Vault.Set(t.Context(), o.By, "model", server.Key, nil))
	require.NoError(t, o.App.Resolve(t.Context(), c))
	o.App.Use(c)
	return o
}

func rows(results []health.Result) (all []string) {
	for _, f := range results {
		all = append(all, f.Check+" "+string(f.Status))
	}
	return all
}

func TestInsideTheService(t *testing.T) {
	o := open(t)
	o.Fix = true
	assert.Subset(t, rows(doctor.Examine(t.Context(), o)), []string{"fix:paths ok", "paths ok", "service ok", "vault:file ok", "model:test/model ok"})
	last, err := audit.Head(o.App.DB)
	require.NoError(t, err, "the service's database stays open")
	assert.Equal(t, "person:alice doctor.repaired", last.Name+" "+last.Action)
}

func TestALockedVaultHidesNothingElse(t *testing.T) {
	o := open(t)
	require.NoError(t, os.Remove(o.App.Vault.KeyFile()))
	atStart := rows(doctor.AtStart(o.App))
	assert.Subset(t, atStart, []string{"vault:plain-key warn", "vault:recovery warn", "agents warn", "approvers fail"})
	assert.NotContains(t, atStart, "vault:file warn", "the start opens no slot")

	o.App = nil
	assert.Subset(t, rows(doctor.Examine(t.Context(), o)), []string{"vault fail", "credential:model.api_key fail", "audit ok", "skipped warn"})
}

func BenchmarkAtStart(b *testing.B) {
	o := open(b)
	for b.Loop() {
		doctor.AtStart(o.App)
	}
}
