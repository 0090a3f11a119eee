package engine_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/model"
	"countersign/engine/tool"
)

type completion = func(context.Context, model.Request) (model.Reply, error)

func isSummary(r model.Request) bool {
	return strings.HasPrefix(r.Messages[0].Content, "You summarise")
}

// summarising answers requests for a summary, and leaves the others to next.
func summarising(next completion) completion {
	return func(ctx context.Context, r model.Request) (model.Reply, error) {
		if isSummary(r) {
			return says("the gist"), nil
		}
		return next(ctx, r)
	}
}

func (w *world) cramp() {
	w.configure(func(a *agent.Agent) { a.MaxContextTokens = 1000 })
	w.setScript(summarising(obey))
}

// chatUntilCompacted fails the test unless a few turns lead to one more compaction.
func (w *world) chatUntilCompacted() {
	before := len(w.audited("conversation.compacted"))
	for turn := 0; len(w.audited("conversation.compacted")) == before; turn++ {
		require.Less(w.t, turn, 6)
		w.say(carol, dm(carol), strings.Repeat("chatter ", 100))
	}
}

func TestCompactionKeepsEveryRequestValidAndWithinTheLimit(t *testing.T) {
	for seed := range uint64(3) {
		inWorld(t, func(t *testing.T, w *world) {
			w.cramp()
			random, steps := rand.New(rand.NewPCG(seed, 1)), 0
			w.setScript(summarising(func(context.Context, model.Request) (model.Reply, error) {
				reply := says("done")
				if steps++; steps%8 != 0 {
					for i := range 1 + random.IntN(3) {
						args := fmt.Sprintf(`{"text": "%d-%s"}`, steps, strings.Repeat("x", random.IntN(200)))
						reply.Message.Calls = append(reply.Message.Calls, model.Call{ID: fmt.Sprint(steps, "_", i), Name: "echo", Arguments: args})
					}
				}
				return reply, nil
			}))
			for turn := range 3 {
				asked, request := len(w.asked()), fmt.Sprint("request ", turn)
				assert.Contains(t, w.say(carol, dm(carol), request), "done")
				for _, r := range w.asked()[asked:] {
					size := 0
					for _, m := range r.Messages[1:] {
						assert.NotEqual(t, model.RoleSystem, m.Role)
						size += len(m.Content)
						for _, call := range m.Calls {
							size += len(call.Arguments)
						}
					}
					assert.LessOrEqual(t, size, 3010)
					assert.Equal(t, model.RoleUser, r.Messages[1].Role)
					assert.True(t, isSummary(r) || strings.Contains(fmt.Sprint(r.Messages), request), "the running request stays")
				}
				w.crash(0)
			}
			assert.GreaterOrEqual(t, len(w.audited("conversation.compacted")), 3)
			assert.Contains(t, w.lastRequest(), "the gist")
		})
	}
}

func TestCompactionAcrossParallelCallsOfWhichOneWasCut(t *testing.T) {
	for name, interrupt := range map[string]func(*world){
		"stop": func(w *world) { w.say(carol, dm(carol), "/stop"); w.wait(time.Minute) },
		"kill": func(w *world) { w.crash(0) },
	} {
		inWorld(t, func(t *testing.T, w *world) {
			w.cramp()
			w.setPolicy("deploy", approvals.Auto)
			w.onDeploy(func(ctx context.Context) (tool.Result, error) {
				if len(w.deploys()) == 2 {
					return hangs(ctx)
				}
				return tool.Result{Text: strings.Repeat("long ", 650)}, nil
			})
			w.say(carol, dm(carol), `call deploy {"target": "a"}`+"\n"+`call deploy {"target": "b"}`+"\ncall echo {}")
			interrupt(w)
			assert.Contains(t, w.say(carol, dm(carol), "hello"), "hello", name)
			assert.Len(t, w.audited("conversation.compacted"), 1, name)
			assert.Len(t, w.deploys(), 2, name)
		})
	}
}

func TestCompactionSavesFirstAndSummarisesWithTheCheaperModel(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.cramp()
		w.configure(func(a *agent.Agent) { a.Tools, a.SummaryModel = []string{"memory", "test"}, "cheap" })
		w.setPolicy("deploy", approvals.Auto)
		w.setScript(summarising(func(ctx context.Context, r model.Request) (model.Reply, error) {
			if len(r.Tools) != 1 {
				return obey(ctx, r)
			}
			assert.Contains(t, r.Messages[1].Content, "walrus")
			return model.Reply{Message: model.Message{Role: model.RoleAssistant, Calls: []model.Call{
				{ID: "a", Name: "memory_save", Arguments: `{"key": "host", "text": "It is walrus."}`}, {ID: "b", Name: "deploy", Arguments: `{"target": "a"}`},
			}}}, nil
		}))
		w.say(carol, dm(carol), "our host is walrus")
		w.chatUntilCompacted()
		assert.Equal(t, "It is walrus.", w.remembered("@carol/host").Text)
		assert.Empty(t, w.deploys())
		asked := w.asked()
		summary := asked[slices.IndexFunc(asked, isSummary)]
		assert.Equal(t, "cheap", summary.Model)
		assert.Contains(t, summary.Messages[1].Content, "our host is walrus")
		assert.NotContains(t, w.lastRequest(), "our host is walrus")
		assert.Contains(t, w.text(dm(carol)), "told: Saved, for this person's direct chats only.")
	})
}

func TestCompactionAfterAnOverflowIsTriedOnce(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		refusals := 0
		w.setScript(summarising(func(ctx context.Context, r model.Request) (model.Reply, error) {
			if refusals > 0 {
				refusals--
				return model.Reply{}, &model.Error{Kind: model.Overflow}
			}
			return obey(ctx, r)
		}))
		w.say(carol, dm(carol), "hello")
		refusals = 1
		assert.Contains(t, w.say(carol, dm(carol), "still there?"), "the gist")
		refusals = 5
		assert.Contains(t, w.say(carol, dm(carol), "and now?"), "could not finish")
		assert.Equal(t, 3, refusals)
	})
}

func TestCompactionThatFailsIsToldAndLosesNothingUntold(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.cramp()
		w.configure(func(a *agent.Agent) { a.SummaryModel = "cheap" })
		failing := func(err error) {
			w.setScript(func(ctx context.Context, r model.Request) (model.Reply, error) {
				if isSummary(r) {
					return model.Reply{}, err
				}
				return obey(ctx, r)
			})
		}
		failing(&model.Error{Kind: model.Auth, Cause: "Refused."})
		w.say(carol, dm(carol), strings.Repeat("chatter ", 250))
		heard := w.say(carol, dm(carol), "hello")
		assert.Contains(t, heard, "summary_model cheap failed")
		assert.Contains(t, heard, "failed to summarise")
		assert.Empty(t, w.audited("conversation.compacted"))

		failing(nil)
		heard = w.say(carol, dm(carol), "hello again")
		assert.Contains(t, heard, "could not be summarised")
		assert.Contains(t, heard, "hello again")
	})
}

func TestCompactionKeepsForeignTextFramedAndMarked(t *testing.T) {
	inWebWorld(t, func(t *testing.T, w *webWorld) {
		w.ask(w.reading("news"))
		w.cramp()
		w.setPolicy("memory_save", approvals.Deny)
		w.chatUntilCompacted()
		assert.Regexp(t, `<untrusted-\w+ source=.*>\nthe gist`, w.asked()[len(w.asked())-1].Messages[1].Content)
		w.ask(deployProd)
		assert.Empty(t, w.deploys())
		assert.NotEmpty(t, w.proposal("p1").Taint)
	})
}

// eagerToSave has the agent save something new whenever a compaction lets it, and counts how often.
func (w *world) eagerToSave(summary string) *int {
	saves := 0
	w.configure(func(a *agent.Agent) { a.MaxContextTokens, a.Tools = 1000, []string{"memory", "test"} })
	w.setScript(func(_ context.Context, r model.Request) (model.Reply, error) {
		reply := says("done")
		switch {
		case isSummary(r):
			reply = says(summary)
		case len(r.Tools) == 1:
			saves++
			reply.Message.Calls = []model.Call{{ID: "a", Name: "memory_save", Arguments: fmt.Sprintf(`{"key": "k%d", "text": "fact"}`, saves)}}
			reply.Usage.Prompt = 1000
		case strings.HasSuffix(r.Messages[len(r.Messages)-1].Content, "look"):
			reply.Message.Calls = []model.Call{{ID: "b", Name: "echo", Arguments: `{"text": "` + strings.Repeat("x", 150) + `"}`}}
		}
		return reply, nil
	})
	return &saves
}

func TestCompactionDoesNotFeedOnItsOwnSaves(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		saves := w.eagerToSave(strings.Repeat("gist ", 140))
		w.say(carol, dm(carol), strings.Repeat("chatter ", 40))
		assert.Contains(t, w.say(carol, dm(carol), strings.Repeat("chatter ", 300)+"look"), "max_context_tokens")
		assert.Equal(t, 1, *saves)
		assert.Contains(t, w.say(carol, dm(carol), "hello"), "done")
	})
}

func TestCompactionSavesOnlyIfTheRunCanStillSummarise(t *testing.T) {
	for name, tighten := range map[string]func(*agent.Agent){
		"steps":      func(a *agent.Agent) { a.Limits.Steps = 1 },
		"run_tokens": func(a *agent.Agent) { a.Limits.RunTokens = 900 },
	} {
		inWorld(t, func(t *testing.T, w *world) {
			w.eagerToSave("the gist")
			w.configure(tighten)
			w.chatUntilCompacted()
			assert.Contains(t, w.say(carol, dm(carol), "hello"), "done", name)
		})
	}
}

func TestCompactionUnloadsWhatItsOwnRunHadLoaded(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.withServer(&lazyServer{tools: 3})
		w.cramp()
		step := 0
		w.setScript(summarising(func(context.Context, model.Request) (model.Reply, error) {
			reply := says("done")
			switch step++; {
			case step == 1:
				reply.Message.Calls = []model.Call{{ID: "a", Name: "load", Arguments: `{"name": "mcp:desk"}`}}
			case step < 6:
				reply.Message.Calls = []model.Call{{ID: fmt.Sprint(step), Name: "echo", Arguments: fmt.Sprintf(`{"text": "%0500d"}`, step)}}
			}
			return reply, nil
		}))
		assert.Contains(t, w.say(carol, dm(carol), "work"), "done")
		assert.Contains(t, fmt.Sprint(w.asked()[1].Tools), "desk__t0")
		assert.NotContains(t, w.offered(), "desk__t0")
	})
}

func TestASummaryInAnyScriptLeavesRoomForTheConversation(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.eagerToSave(strings.Repeat("要", 2000))
		w.chatUntilCompacted()
		summary, _, _ := strings.Cut(w.latest().Messages[1].Content, "\n\n")
		assert.Contains(t, summary, "要…")
		assert.Less(t, len(summary), 800, "a quarter of the context")
	})
}

func TestCompactionTellsOfWhatItCouldNotSave(t *testing.T) {
	saving := func(count int, args string) (reply model.Reply) {
		reply = says("")
		for i := range count {
			reply.Message.Calls = append(reply.Message.Calls, model.Call{ID: fmt.Sprint(i), Name: "memory_save", Arguments: fmt.Sprintf(args, i)})
		}
		return reply
	}
	for cause, c := range map[string]struct {
		reply model.Reply
		err   error
	}{
		"No credit.":   {err: &model.Error{Kind: model.Payment, Cause: "No credit."}},
		"cut off":      {reply: model.Reply{Truncated: true}},
		"more than 10": {reply: saving(11, `{"key": "k%d", "text": "a"}`)},
		"text":         {reply: saving(10, `{"key": "k%d"}`)},
	} {
		inWorld(t, func(t *testing.T, w *world) {
			w.configure(func(a *agent.Agent) { a.MaxContextTokens, a.Tools = 1000, []string{"memory"} })
			w.setScript(summarising(func(_ context.Context, r model.Request) (model.Reply, error) {
				if len(r.Tools) == 1 {
					return c.reply, c.err
				}
				return says("done"), nil
			}))
			w.chatUntilCompacted()
			assert.Regexp(t, "could not save all.*"+cause+`.*\n---\ndone`, w.text(dm(carol)))
			assert.Len(t, w.audited("memory.unsaved"), 1, cause)
		})
	}
}

func TestAnOverflowThatToolsCausedIsSummarisedFromTheWholeText(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.withServer(&lazyServer{tools: 20})
		w.setScript(summarising(func(ctx context.Context, r model.Request) (model.Reply, error) {
			if len(r.Tools) > 20 && strings.HasSuffix(r.Messages[len(r.Messages)-1].Content, "go on") {
				return model.Reply{}, &model.Error{Kind: model.Overflow}
			}
			return obey(ctx, r)
		}))
		w.say(carol, dm(carol), strings.Repeat("chatter ", 100)+"walrus\n"+loading("mcp:desk"))
		assert.Contains(t, w.say(carol, dm(carol), "go on"), "told:")
		asked := w.asked()
		assert.Contains(t, asked[slices.IndexFunc(asked, isSummary)].Messages[1].Content, "walrus")
	})
}
