package engine_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/channel"
	"countersign/engine/agent"
	"countersign/engine/model"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/storetest"
	"countersign/taskboard"
)

func slowly(ctx context.Context, r model.Request) (model.Reply, error) {
	select {
	case <-time.After(time.Second):
		return obey(ctx, r)
	case <-ctx.Done():
		return model.Reply{}, ctx.Err()
	}
}

func calling(args func(step int) string) func(context.Context, model.Request) (model.Reply, error) {
	return func(_ context.Context, r model.Request) (model.Reply, error) {
		step := len(r.Messages) / 2
		call := model.Call{ID: fmt.Sprint("c", step), Name: "echo", Arguments: args(step)}
		return model.Reply{Message: model.Message{Role: model.RoleAssistant, Calls: []model.Call{call}}}, nil
	}
}

func TestARunLeavesAReceipt(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		assert.Equal(t, "told: hi", w.say(carol, dm(carol), `call echo {"text": "hi"}`))
		r := w.run("r1")
		assert.Equal(t, []any{2, 1, 200, 40, 20, int64(2_000_000), "", "r1"},
			[]any{r.Steps, r.ToolCalls, r.PromptTokens, r.CompletionTokens, r.CachedTokens, r.CostNano, r.Parent, r.Root})
		assert.Contains(t, string(w.audited("run.done")[0].Detail), `"cost_nano_usd":2000000`)
		assert.Equal(t, w.asked()[0].Messages[0], w.asked()[1].Messages[0], "the system prompt is stable")
	})
}

func TestMessagesBehindARunAreTakenTogether(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.setScript(slowly)
		for _, text := range []string{"one", "two", "three"} {
			w.say(carol, dm(carol), text)
		}
		assert.Contains(t, w.say(carol, dm(carol), "/status"), "1 run under way", "commands do not queue")
		w.wait(500 * time.Millisecond)
		assert.True(t, w.chat.IsTyping(dm(carol)))
		w.wait(2 * time.Second)
		require.Len(t, w.asked(), 2)
		assert.Regexp(t, `(?s)two.*three`, w.asked()[1].Messages[3].Content)
		assert.False(t, w.chat.IsTyping(dm(carol)))
	})
}

func TestAnAgentKeepsToItsParallelLimit(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.setScript(slowly)
		w.configure(func(a *agent.Agent) { a.Parallel = 2 })
		for _, person := range []string{alice, bob, carol} {
			w.say(person, dm(person), "hello from "+person)
		}
		assert.Len(t, w.asked(), 2)
		w.wait(2 * time.Second)
		assert.Contains(t, w.text(dm(carol)), "hello from carol")
		assert.NotContains(t, w.lastRequest(), "alice", "conversations are not shared")
	})
}

func TestEachLimitEndsTheRunAndSaysSo(t *testing.T) {
	counting := calling(func(step int) string { return fmt.Sprintf(`{"text": "%d"}`, step) })
	for setting, c := range map[string]struct {
		limit    func(*agent.Agent)
		script   func(context.Context, model.Request) (model.Reply, error)
		requests int
	}{
		"limits.steps":      {func(a *agent.Agent) { a.Limits.Steps = 3 }, counting, 3},
		"limits.run_tokens": {func(a *agent.Agent) { a.Limits.RunTokens = 200 }, counting, 2},
		"limits.run_time":   {func(a *agent.Agent) { a.Limits.RunTime = time.Minute }, obey, 1},
		"limits.repeated_calls": {func(a *agent.Agent) { a.Limits.RepeatedCalls = 2 },
			calling(func(step int) string { return `{"text":` + strings.Repeat(" ", step) + `"same"}` }), 3},
		"max_context_tokens": {func(a *agent.Agent) { a.MaxContextTokens = 1000 }, calling(func(int) string { return `{"text": "FILL"}` }), 1},
		"limits.response_tokens": {func(*agent.Agent) {}, func(context.Context, model.Request) (model.Reply, error) {
			return model.Reply{Message: says("half an ans").Message, Truncated: true}, nil
		}, 1},
	} {
		inWorld(t, func(t *testing.T, w *world) {
			w.configure(c.limit)
			w.setScript(c.script)
			w.say(carol, room, "/delegate ops hang")
			w.wait(2 * time.Minute)
			assert.Contains(t, w.text(room), "raise "+setting)
			assert.Len(t, w.asked(), c.requests, setting)
			assert.Equal(t, taskboard.Failed, w.task("t1").Status, setting)

			w.setScript(obey)
			assert.Contains(t, w.say(carol, room, "/delegate ops and now?"), "told:", "the conversation goes on after "+setting)
		})
	}
}

func TestAFailingModelIsToldInTheChat(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.setScript(func(context.Context, model.Request) (model.Reply, error) {
			return model.Reply{}, &model.Error{Kind: model.Auth, Cause: "The key " + secret + " was refused.", Remedy: "Set another."}
		})
		heard := w.say(carol, dm(carol), "hello")
		assert.Contains(t, heard, "The key [secret] was refused")
		assert.Contains(t, heard, "Set another")
	})
}

func TestBadCallsAreAnsweredAndNeverRun(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.setPolicy("deploy", approvals.Auto)
		for call, want := range map[string]string{
			`deploy {}`:                               "missing property 'target'",
			`deploy {"target": 5}`:                    "want string",
			`deploy {"target": "a", "Target": "b"}`:   "'Target' not allowed",
			`deplyo {"target": "a"}`:                  `did you mean "deploy"`,
			`http_request {"url": "https://a.test/"}`: "has no tool",
		} {
			assert.Contains(t, w.say(carol, dm(carol), "call "+call), want)
		}
		w.setScript(func(ctx context.Context, r model.Request) (model.Reply, error) {
			reply, err := obey(ctx, r)
			for i := range reply.Message.Calls {
				reply.Message.Calls[i].Malformed = `{"text": "cut`
			}
			return reply, err
		})
		assert.Contains(t, w.say(carol, dm(carol), "call echo {}"), "not one valid JSON object")
		assert.Empty(t, w.deploys())
		assert.Len(t, w.audited("call.refused"), 6)
	})
}

func TestResultsAreScrubbedAndThenCapped(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.say(carol, dm(carol), "my key is "+secret+"\n"+`call echo {"text": "FILLSECRET and more"}`)
		assert.Contains(t, w.lastRequest(), "bytes are left out here")
		assert.NotContains(t, w.lastRequest(), secret[:5])
	})
}

func TestARunGoesOnFromItsLastStep(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.setPolicy("deploy", approvals.Auto)
		w.onDeploy(func(ctx context.Context) (tool.Result, error) {
			if len(w.deploys()) == 2 {
				return hangs(ctx)
			}
			return tool.Result{Text: "deployed"}, nil
		})
		w.say(carol, dm(carol), "call deploy {\"target\": \"a\"}\ncall deploy {\"target\": \"b\"}\ncall deploy {\"target\": \"c\"}")
		w.crash(time.Hour)
		assert.Equal(t, []string{`{"target":"a"}`, `{"target":"b"}`, `{"target":"c"}`}, w.deploys())
		assert.Len(t, w.asked(), 2)
		assert.Equal(t, 1, strings.Count(w.text(dm(carol)), "told: deployed"))

		w.setScript(slowly)
		w.say(carol, dm(carol), "once more")
		w.crash(time.Hour)
		w.wait(time.Second)
		assert.Equal(t, 1, strings.Count(w.text(dm(carol)), "once more"))
	})
}

func TestStopEndsTheRunAndStartsNoFurtherCall(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		assert.Contains(t, w.say(carol, dm(carol), "/stop"), "Nothing is running")
		w.setPolicy("deploy", approvals.Auto)
		w.onDeploy(takesASecond)
		w.say(carol, dm(carol), "/delegate ops call deploy {\"target\": \"a\"}\ncall deploy {\"target\": \"b\"}")
		w.say(carol, dm(carol), "queued")
		assert.Contains(t, w.say(carol, dm(carol), "/stop"), "Stopped 1 run and dropped 1 waiting message")
		w.wait(time.Minute)
		assert.Len(t, w.deploys(), 1)
		assert.Len(t, w.asked(), 1)
		assert.Equal(t, taskboard.Canceled, w.task("t1").Status)
		assert.Contains(t, w.say(carol, dm(carol), "hello"), "told:")
	})
}

func TestFilesComeAndGo(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		file := channel.File{Name: "../../report.csv", Data: []byte("a,b")}
		w.chat.Emit(channel.Event{Account: carol, Place: dm(carol), Addressed: true, Files: []channel.Attachment{{ID: "1", Name: "big.iso", Size: 1 << 30}}})
		w.wait(time.Second)
		assert.Contains(t, w.text(dm(carol)), `"big.iso" could not be saved: it is over the limit of 20 MiB`)

		w.addPerson("dora", w.chat.Account())
		assert.Contains(t, w.hear(room, func() { w.chat.Upload(room, w.chat.Mention()+"see this", file) }), "uploads/report.csv")
		saved, err := os.ReadFile(filepath.Join(w.dir, "ops", "workspace", "uploads", "report.csv"))
		require.NoError(t, err)
		assert.Equal(t, file.Data, saved)

		w.say(carol, dm(carol), `call file_attach {"path": "uploads/report.csv"}`)
		posts := w.chat.Posts(dm(carol))
		assert.Equal(t, &channel.File{Name: "report.csv", Data: file.Data}, posts[len(posts)-1].File)
	})
}

func TestARunThatCannotGoOnIsGivenUpAloud(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.say(carol, dm(carol), "hello")
		storetest.Write(t, w.db, func(tx *store.Tx) error { return tx.Exec(`UPDATE messages SET body = 'damaged'`) })
		w.say(carol, dm(carol), "/delegate ops go on")
		assert.Contains(t, w.say(bob, dm(bob), "and me?"), "told:")
		w.wait(time.Minute)
		assert.Contains(t, w.text(dm(carol)), "had to give up a conversation")
		assert.Equal(t, taskboard.Failed, w.task("t1").Status)
		assert.Contains(t, w.say(carol, dm(carol), "hello again"), "told:")
	})
}

func takesASecond(context.Context) (tool.Result, error) {
	time.Sleep(time.Second)
	return tool.Result{Text: "deployed"}, nil
}

func TestARunThatCannotBeReadHoldsUpNoOther(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.say(carol, dm(carol), "hang")
		storetest.Write(t, w.db, func(tx *store.Tx) error { return tx.Exec(`UPDATE runs SET elapsed_ms = 'damaged'`) })
		w.crash(0)
		assert.Contains(t, w.say(bob, dm(bob), "and me?"), "told:")
		assert.Contains(t, w.text(dm(carol)), "had to give up a conversation")
	})
}
