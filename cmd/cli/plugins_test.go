package cli

import (
	"io"
	"testing"

	"github.com/stretchr/testify/assert"

	"countersign/adapters/telegram"
	"countersign/channel"
	"countersign/cmd/internal/config"
	"countersign/engine/tool"
)

func TestFaultyPluginsAreRefusedBeforeAnyCommand(t *testing.T) {
	with := func(option Option) error {
		p := &program{}
		Channels(telegram.Kind)(p)
		option(p)
		return p.checkPlugins()
	}
	assert.NoError(t, with(Tools(tool.Set{Name: "status"})))
	assert.ErrorContains(t, with(Tools(tool.Set{})), "needs a Name")
	assert.ErrorContains(t, with(Channels(channel.Kind{Name: "zulip"})), "needs a Name and a Settings function")
	assert.ErrorContains(t, with(Channels(channel.Kind{Name: "Telegram", Settings: telegram.Kind.Settings})), "two kinds")
}

func TestABuildWithoutTheTerminalWritesNoHomeThatNeedsIt(t *testing.T) {
	t.Setenv("OPENROUTER_API_KEY", "made-up")
	home := config.Home(t.TempDir())
	p := &program{log: io.Discard, home: home}
	assert.ErrorContains(t, p.firstRun(t.Context()), "run `countersign init`")
	assert.NoFileExists(t, home.ConfigFile())
	assert.ErrorContains(t, p.runDemo(t.Context()), "add cli.Channels(terminal.Kind)")
}
