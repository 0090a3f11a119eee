package config_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/cmd/internal/config"
)

func TestHomeLookupOrder(t *testing.T) {
	working := t.TempDir()
	t.Chdir(working)
	t.Setenv("HOME", "/user")
	for _, c := range []struct{ flag, own, data, want string }{
		{"/flag", "/own", "/data", "/flag"},
		{"", "/own", "/data", "/own"},
		{"", "", "/data", "/data/countersign"},
		{"", "", "", "/user/.local/share/countersign"},
		{"", "", "relative", "/user/.local/share/countersign"},
		{"here", "", "", working + "/here"},
		{"", "~/own", "", "/user/own"},
		{"~", "", "", "/user"},
	} {
		t.Setenv("COUNTERSIGN_HOME", c.own)
		t.Setenv("XDG_DATA_HOME", c.data)
		home, err := config.FindHome(c.flag)
		require.NoError(t, err)
		assert.Equal(t, config.Home(c.want), home)
	}
	t.Setenv("HOME", "")
	_, err := config.FindHome("")
	assert.ErrorContains(t, err, "--home")
}

func TestTheStarterIsValidAndPrivate(t *testing.T) {
	home := config.Home(filepath.Join(t.TempDir(), "new"))
	require.NoError(t, config.WriteStarter(home, config.OpenRouterStarter))
	c, err := config.Load(home, plugins)
	require.NoError(t, err)
	assert.Equal(t, "ops", c.Instance.Default)
	require.NoError(t, filepath.Walk(string(home), func(path string, info fs.FileInfo, err error) error {
		require.NoError(t, err)
		assert.Zero(t, info.Mode().Perm()&0o077, path)
		return nil
	}))
}

func TestTheStarterLeavesWhatIsThere(t *testing.T) {
	home := config.Home(t.TempDir())
	write(t, home.ConfigFile(), "# Mine.\n"+base)
	write(t, home.Path("agents/mine/Soul.md"), "")
	require.NoError(t, config.WriteStarter(home, config.OpenRouterStarter))
	text, err := os.ReadFile(home.ConfigFile())
	require.NoError(t, err)
	assert.Equal(t, "# Mine.\n"+base, string(text))
	assert.NoDirExists(t, home.Path("agents/ops"))

	home = config.Home(t.TempDir())
	write(t, home.Path("agents/.gitkeep"), "")
	require.NoError(t, config.WriteStarterAgent(home))
	assert.DirExists(t, home.Path("agents/ops"))
}

func TestOnlyAnUntouchedHomeCountsAsNew(t *testing.T) {
	root := t.TempDir()
	_, err := config.Load(config.Home(root+"/absent"), plugins)
	assert.ErrorIs(t, err, config.ErrNoConfig)

	write(t, root+"/misnamed/Countersign.toml", base)
	require.NoError(t, os.Symlink("absent", root+"/countersign.toml"))
	for home, want := range map[string]string{"": "is a link to absent", "/misnamed": "rename it", "/misnamed/Countersign.toml": "is not a folder"} {
		_, err := config.Load(config.Home(root+home), plugins)
		assert.ErrorContains(t, err, want)
		assert.NotErrorIs(t, err, config.ErrNoConfig)
	}
}
