package config_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/cmd/internal/config"
)

func TestARemovalCountsBesideAMistakeButNotInAFileThatIsCutShort(t *testing.T) {
	for text, left := range map[string]int{
		base + "[tasks]\nbudget_us = 3\n":               1,
		base + "[approvals]\nexpire_after = \"soon\"\n": 1,
		base + "[tasks]\nconcurrent_runs = 0\n":         1,
		base + "[people.bob]\nrole = \"aprover\"\n":     2,
		base + "[people.bo":                             2,
		"":                                              2,
	} {
		home := config.Home(t.TempDir())
		write(t, home.Path("agents/ops/agent.toml"), "")
		write(t, home.ConfigFile(), base+"[people.bob]\nrole = \"approver\"\ntelegram = 7\n")
		c, err := config.Load(home, plugins)
		require.NoError(t, err)
		write(t, home.ConfigFile(), text)
		assert.Len(t, c.WithRemovals().People, left, text)
	}
}
