package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"countersign/engine/module"
	"countersign/engine/modules/agents"
	"countersign/engine/modules/digest"
	"countersign/engine/modules/files"
	"countersign/engine/modules/mcp"
	"countersign/engine/modules/memory"
	"countersign/engine/modules/runbook"
	"countersign/engine/modules/search"
	"countersign/engine/modules/security"
	"countersign/engine/modules/shell"
	"countersign/engine/modules/skills"
	"countersign/engine/modules/tasks"
	"countersign/engine/modules/web"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/adapters/rocketchat"
	"countersign/adapters/telegram"
	"countersign/adapters/terminal"
	"countersign/channel"
	"countersign/channel/people"
	"countersign/cmd/internal/config"
)

var plugins = config.Plugins{Kinds: []channel.Kind{telegram.Kind, rocketchat.Kind, terminal.Kind},
	Modules: module.Set{runbook.Module{}, files.Module{}, web.Module{}, search.Module{}, memory.Module{}, skills.Module{}, tasks.Module{}, shell.Module{}, agents.Module{}, security.Module{}, mcp.Module{}, digest.Module{}}}

// base has five lines, and ends inside a person's table.
const base = `model.name = "vendor/model"
[channels.telegram]
token = "123456:literal"
[people.alice]
role = "approver"
`

func write(t *testing.T, path, text string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}

func parse(t *testing.T, text string) (*config.Config, error) {
	return config.Parse(config.Home(t.TempDir()), text, plugins)
}

func TestAccountIDs(t *testing.T) {
	for _, id := range []string{`123456789`, `"123456789"`} {
		c, err := parse(t, base+"telegram = "+id)
		require.NoError(t, err)
		assert.Equal(t, []people.Person{{Name: "alice", Role: people.Approver, Accounts: map[string]string{"telegram": "123456789"}}}, c.People)
	}
	_, err := parse(t, base+`telegram = "@name"`)
	assert.ErrorContains(t, err, `countersign.toml:6: people.alice.telegram: "@name" is a user name`)
	assert.ErrorContains(t, err, "countersign pair")
}

func TestAWindowsFileInAnyLetterCase(t *testing.T) {
	home := config.Home(t.TempDir())
	write(t, home.Path("agents/ops/agent.toml"), "")
	write(t, home.Path("agents/web/agent.toml"), "")
	write(t, home.ConfigFile(), "\ufeff"+strings.ReplaceAll(`TimeZone = "europe/berlin"
Default_Agent = "OPS"
[Model]
Name = "Vendor/Model"
[Channels.Work]
Kind = "Telegram"
Token = "env:T"
[channels.terminal]
[People.Alice]
WORK = 7
[Approvals]
Channels = "Work"
Expire_After = "7D"
`, "\n", "\r\n"))
	c, err := config.Load(home, plugins)
	require.NoError(t, err)
	assert.Equal(t, "Europe/Berlin", c.Instance.Zone.String())
	assert.Equal(t, "ops", c.Instance.Default)
	assert.Equal(t, "Vendor/Model", c.Model.Name)
	assert.Equal(t, []people.Person{{Name: "alice", Role: people.Member, Accounts: map[string]string{"work": "7"}}}, c.People)
	assert.Equal(t, []string{"work"}, c.Approvals.Channels)
	assert.Equal(t, 7*24*time.Hour, c.Approvals.ExpireAfter)
	assert.Equal(t, []string{"work", "terminal"}, c.Delivery.Fallback)
}

func TestMistakes(t *testing.T) {
	for text, want := range map[string]string{
		"":                                   `: model.name is missing`,
		"timezone = 'Berlin'\n" + base:       `:1: timezone: "Berlin" is not a time zone`,
		"default_agent = 'ops'\n" + base:     `:1: default_agent names "ops", which has no folder`,
		"model.price.input = 1\n" + base:     `:1: model.price.output is missing`,
		base + "default_agent = 'ops'":       `:6: people.alice.default_agent is not a setting of this table; move it above`,
		base + "telegarm = 1":                `:6: people.alice.telegarm names no channel that has a [channels.NAME] table; did you mean "telegram"?`,
		base + "telegram = ''":               `:6: people.alice.telegram is empty`,
		base + "[people.bob]\nrole = 'boss'": `:7: people.bob.role: "boss" is not a role; choose from approver, member`,
		base + "[people.Alice]":              `:4: people.alice is given twice`,
		base + "[people.operator]":           `:6: people.operator: "operator" cannot be a person's name`,
		base + "[rocketchat]":                `:6: rocketchat is not a setting; a channel's table is written [channels.rocketchat]`,
		base + "[channel.rocketchat]":        `:6: channel is not a setting; did you mean "channels"?`,
		base + "[channels.rocket]":           `:6: channels.rocket.kind is "rocket"`,
		base + "[channels.rocketchat]":       `:6: channels.rocketchat.url must be`,
		base + "[channels.cli]":              `:6: channels.cli cannot be a channel's name`,

		base + "telegram = 1\n[people.bob]\ntelegram = '1'":       `:8: people.bob.telegram is also the account of alice`,
		base + "[approvals]\nchannels = []":                       `:7: approvals.channels is empty`,
		base + "[approvals]\nchannels = ['telegram', 'Telegram']": `:7: approvals.channels names the channel "Telegram" twice`,
		base + "[delivery]\nfallback = ['telegrm']":               `:7: delivery.fallback names the unknown channel "telegrm"; did you mean "telegram"?`,
		base + "[delivery]\nnotify = ['@alise']":                  `:7: delivery.notify names the unknown person "alise"`,
		base + "[delivery]\nnotify = ['#ops']":                    `:7: delivery.notify: "#ops" is not an address`,
		base + "[policy]\nfile_writ = 'deny'":                     `:7: policy.file_writ names no tool; did you mean "file_write"?`,
	} {
		_, err := parse(t, text)
		assert.ErrorContains(t, err, "countersign.toml"+want)
	}
}
