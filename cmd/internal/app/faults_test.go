package app

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/channel/channeltest"
	"countersign/cmd/internal/config"
	"countersign/cmd/internal/demo"
	"countersign/engine/model/modeltest"
	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store/scrub"
)

// A buggyAdapter panics the first time that each of its methods is called.
type buggyAdapter struct {
	*channeltest.Fake
	called sync.Map
}

func (b *buggyAdapter) trip(method string) {
	if _, again := b.called.LoadOrStore(method, true); !again {
		panic("bug in " + method)
	}
}

func (b *buggyAdapter) Run(ctx context.Context, in channel.Inbox) error {
	b.trip("Run")
	ended := make(chan error)
	go func() { ended <- channel.Contain(func() error { b.trip("a goroutine"); return b.Fake.Run(ctx, in) }) }()
	return <-ended
}

func (b *buggyAdapter) Send(ctx context.Context, m channel.Message) (channel.Ref, error) {
	b.trip("Send")
	return b.Fake.Send(ctx, m)
}

func (b *buggyAdapter) Edit(ctx context.Context, ref channel.Ref, m channel.Message) error {
	b.trip("Edit")
	return b.Fake.Edit(ctx, ref, m)
}

func (b *buggyAdapter) Download(context.Context, channel.Attachment) (io.ReadCloser, error) {
	panic("bug in Download")
}

type buggySettings struct{ adapter *buggyAdapter }

func (*buggySettings) Check() error                                { return nil }
func (s *buggySettings) Open(channel.Env) (channel.Adapter, error) { return s.adapter, nil }

func TestPanicsInAnAdapterAndAToolReachAPersonAndLoseNothing(t *testing.T) {
	chat, home, server := &buggyAdapter{Fake: channeltest.NewFake()}, config.Home(t.TempDir()), modeltest.NewServer(t)
	plugins := config.Plugins{
		Kinds: []channel.Kind{{Name: "chat", Settings: func() channel.Settings { return &buggySettings{chat} }}},
		Modules: module.Set{module.Tools{{Name: "files", Tools: []tool.Tool{{
			Name: "file_write", Effect: tool.Write, Schema: []byte(`{"type":"object","additionalProperties":true}`),
			Run: func(context.Context, tool.Call) (tool.Result, error) { panic("bug in a tool") },
		}}}}},
	}
	require.NoError(t, os.MkdirAll(home.Path("agents/ops"), 0o700))
	require.NoError(t, os.WriteFile(home.Path("agents/ops/agent.toml"), []byte(`tools = ["files"]`), 0o600))
	require.NoError(t, os.WriteFile(home.ConfigFile(), fmt.Appendf(nil, "[model]\nbase_url = %q\napi_key = %q\nname = %q\n[admin]\nlisten = 'off'\n"+
		"[channels.chat]\n[people.alice]\nrole = 'approver'\nchat = %q\n", server.URL, server.Key, modeltest.Model, chat.Account()), 0o600))
	c, err := config.Load(home, plugins)
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		ended <- Service{Config: c, Plugins: plugins, Secrets: scrub.New(), FixedModel: demo.Model{}}.Run(ctx)
	}()
	defer func() {
		stop()
		assert.NoError(t, <-ended)
	}()
	dm := channel.Place{Chat: chat.Account(), Direct: true}
	posted := func(text string) channeltest.Post {
		has := func(p channeltest.Post) bool { return strings.Contains(p.Text, text) }
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			assert.True(t, slices.ContainsFunc(chat.Posts(dm), has), "%q in %v", text, chat.Posts(dm))
		}, time.Minute, 20*time.Millisecond)
		return chat.Posts(dm)[slices.IndexFunc(chat.Posts(dm), has)]
	}

	chat.Upload(dm, "write this down", channel.File{Name: "a.txt", Data: []byte("x")})
	chat.Press(posted("🔐"), "Approve")
	posted("The outcome of an action is unknown")
	posted("bug in a tool")
	for _, method := range []string{"Send", "Edit", "Download"} {
		assert.Contains(t, posted("(*buggyAdapter)."+method).Text, "`countersign report`")
	}
	require.Eventually(t, func() bool {
		return !slices.ContainsFunc(chat.Posts(dm), func(p channeltest.Post) bool { return slices.Contains(p.Buttons, "Approve") })
	}, time.Minute, 20*time.Millisecond, "the card loses its buttons")
}
