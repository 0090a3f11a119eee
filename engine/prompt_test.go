package engine_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/agent"
	"countersign/engine/instance"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/health"
	"countersign/store/text"
)

// A lazyServer has its tools once it has been connected to.
type lazyServer struct {
	tools    int
	down     bool
	connects atomic.Int64
}

func (s *lazyServer) connect(context.Context) error {
	if s.down {
		return errors.New("the server is away")
	}
	s.connects.Add(1)
	return nil
}

func (*lazyServer) Apply(*store.Tx, instance.Tables) error { return nil }

func (*lazyServer) Close() {}

func (s *lazyServer) Toolsets() ([]module.Toolset, int64) {
	set, revision := tool.Set{Name: "mcp:desk", Description: "The ticket desk."}, min(s.connects.Load(), 1)
	for i := range s.tools * int(revision) {
		set.Tools = append(set.Tools, tool.Tool{
			Name: fmt.Sprint("desk__t", i), Description: strings.Repeat("It does a thing. ", 30), Schema: json.RawMessage(`{"type":"object"}`),
			Effect: tool.Read, Consent: tool.Auto, Run: func(context.Context, tool.Call) (tool.Result, error) { return tool.Result{Text: "served"}, nil },
		})
	}
	try := func(ctx context.Context, _ string) []health.Result {
		if err := s.connect(ctx); err != nil {
			return []health.Result{health.Failure("", set.Name+": "+text.Sentence(err.Error()), "")}
		}
		return nil
	}
	return []module.Toolset{{Set: set, Prefix: "desk__", Connect: s.connect, Try: try, Held: func(string) error { return nil }}}, revision
}

func withServer(w *World, s *lazyServer) {
	w.Connections = s
	w.ConfigureOps(func(a *agent.Agent) { a.Tools = []string{"files", "test", "mcp:desk"} })
	w.Crash(0)
}

func loading(name string) string { return OrderFor("load", "name", name) }

func TestAToolsetIsOneLineUntilItIsLoaded(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.ConfigureOps(func(a *agent.Agent) { a.Tools = []string{"test"} })
		w.Say(Alice, DM(Alice), "hello")
		assert.NotContains(t, w.Offered(), "load", "there is nothing to load")
		core, _, _ := strings.Cut(w.LatestRequest().Messages[0].Content, "You work for alice")

		server := &lazyServer{tools: 3}
		withServer(w, server)
		w.Say(Carol, DM(Carol), "hello")
		system := w.LatestRequest().Messages[0].Content
		assert.True(t, strings.HasPrefix(system, core))
		assert.True(t, strings.Contains(system, "\nmcp:desk: The ticket desk.\n"), system)
		assert.Zero(t, server.connects.Load())

		assert.Contains(t, w.Say(Carol, DM(Carol), loading("mcp:desk")), "desk__t2")
		w.Crash(0)
		w.Say(Carol, DM(Carol), "hello")
		assert.Subset(t, w.Offered(), []string{"desk__t0", "desk__t1", "desk__t2", "file_read"})
		assert.Equal(t, system, w.LatestRequest().Messages[0].Content)

		w.Say(Bob, DM(Bob), "hello")
		assert.NotContains(t, w.Offered(), "desk__t0", "another conversation has loaded nothing")
	})
}

func TestRarelyNeededToolsShareOneLineUntilEachIsLoaded(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), "hello")
		assert.Regexp(t, `\nfile_delete, file_restore, .*task_update`, w.LatestRequest().Messages[0].Content)
		assert.NotContains(t, w.Offered(), "file_delete")

		w.Say(Carol, DM(Carol), loading("file_delete"))
		assert.Contains(t, w.Offered(), "file_delete")
		assert.NotContains(t, w.Offered(), "file_restore")
	})
}

func TestAToolCanBeCalledWithoutLoadingIt(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		withServer(w, &lazyServer{tools: 3})
		assert.Contains(t, w.Say(Carol, DM(Carol), "call desk__t1 {}"), "served")
		assert.Contains(t, w.Offered(), "desk__t1")
		assert.NotContains(t, w.Offered(), "desk__t0")
	})
}

func TestLoadingGivesNoToolThatTheAgentLacks(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		server := &lazyServer{tools: 3}
		withServer(w, server)
		w.ConfigureOps(func(a *agent.Agent) { a.Tools = []string{"memory"} })
		for _, name := range []string{"mcp:desk", "desk__t0", "shell", "deploy", "", "skill:../../x"} {
			assert.Contains(t, w.Say(Carol, DM(Carol), loading(name)), "there is nothing to load", name)
		}
		assert.Zero(t, server.connects.Load())
	})
}

func TestLoadingSaysWhenAServerIsAway(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		withServer(w, &lazyServer{down: true})
		assert.Contains(t, w.Say(Carol, DM(Carol), loading("mcp:desk")), "the server is away")
	})
}

func TestALargeToolsetIsLoadedToolByTool(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		withServer(w, &lazyServer{tools: 500})
		w.ConfigureOps(func(a *agent.Agent) { a.MaxContextTokens = 1e6 })
		w.Say(Carol, DM(Carol), loading("mcp:desk"))
		list := w.LatestRequest().Messages[len(w.LatestRequest().Messages)-1].Content
		assert.Contains(t, list, "desk__t499: It does")
		assert.NotContains(t, w.Offered(), "desk__t0")

		var orders []string
		for i := range 130 {
			orders = append(orders, loading(fmt.Sprint("desk__t", i)))
		}
		w.Say(Carol, DM(Carol), strings.Join(orders, "\n"))
		w.Say(Carol, DM(Carol), loading("desk__t499"))
		require.Len(t, w.Offered(), 120)
		assert.Subset(t, w.Offered(), []string{"desk__t499", "file_read", "load"})
	})
}

func TestCompactionUnloadsTools(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		withServer(w, &lazyServer{tools: 3})
		w.Say(Carol, DM(Carol), loading("mcp:desk"))
		cramp(w)
		chatUntilCompacted(w)
		assert.NotContains(t, w.Offered(), "desk__t0")
	})
}
