package config_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/cmd/internal/config"
	"countersign/store/health"
	"countersign/store/scrub"
)

func TestAnInvalidFileStillHasItsCredentialsMasked(t *testing.T) {
	home, secrets := config.Home(t.TempDir()), scrub.New()
	require.NoError(t, os.WriteFile(home.ConfigFile(), []byte("[model]\nname = 'm'\napi_key = 'written-in-the-file'\n[channels.nothing]\n"), 0o600))

	seen := config.Inspect(home, config.Plugins{})
	assert.False(t, seen.Valid)
	assert.Contains(t, seen.Results[0].Detail, "countersign.toml:4: channels.nothing")
	require.NoError(t, seen.Config.Resolve(secrets))
	assert.Equal(t, scrub.Mask, secrets.Scrub("written-in-the-file"))
	f := seen.Config.CredentialChecks(false)[0]
	assert.Equal(t, health.Warn, f.Status)
	assert.Contains(t, f.Detail, "countersign.toml:3: model.api_key")
}
