package config_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/cmd/internal/config"
	"countersign/store/scrub"
)

func TestThePasswordOfAURLIsMaskedOnItsOwn(t *testing.T) {
	t.Setenv("A_URL", "postgres://reader:pa%2Fss%23word@db.example.com/shop")
	c, err := config.Parse(config.Home(t.TempDir()), withKey("env:A_URL"), plugins)
	require.NoError(t, err)
	secrets := scrub.New()
	require.NoError(t, c.Resolve(secrets))
	assert.Equal(t, "reader [secret] [secret] shop", secrets.Scrub("reader pa/ss#word pa%2Fss%23word shop"))
}
