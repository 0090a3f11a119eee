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
	"countersign/engine/budget"
	"countersign/engine/instance"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/model"
	"countersign/taskboard"
)

var creatingScribe = OrderFor("agent_create", "id", "Scribe", "identity", "You take notes.")

func TestADryRunOfEveryToolChangesNothing(t *testing.T) {
	const read, write, staged, sent, refused = "done", "would have written", "would have staged", "would have sent", "refused"
	for _, rule := range []approvals.Rule{approvals.Auto, approvals.Approve} {
		t.Run(string(rule), func(t *testing.T) {
			InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
				w.Connections = &lazyServer{tools: 1}
				w.Crash(0)
				w.Define("ops/agent.toml", "tools = ['agents', 'files', 'memory', 'tasks', 'shell']")
				NeedSandbox(t)
				putSkill(w.World, "deploy=deny")
				w.PutInReview("ship it")
				w.Ask("/accept t1")
				w.Ask(strings.Join([]string{
					creatingScribe, remembering("kept", "it is"), OrderFor("file_write", "path", "a", "content", "old"), OrderFor("file_write", "path", "b", "content", "old"),
					OrderFor("file_delete", "path", "b"), OrderFor("task_create", "assignees", "@bob", "text", "wait"), OrderFor("script_propose", "name", "s", "content", "echo x > a"),
				}, "\n"))
				w.Approve()
				w.Ask("/remind 2h the oven")

				calls := map[string]struct {
					// auto is what becomes of the call under that policy.
					auto string
					args []any
				}{
					"load": {read, []any{"name", "mcp:desk"}}, "echo": {read, nil}, "desk__t0": {read, nil}, "deploy": {sent, []any{"target", "prod"}},
					"file_read": {read, []any{"path", "a"}}, "file_list": {read, nil}, "file_attach": {sent, []any{"path", "a"}},
					"file_write": {write, []any{"path", "new/c", "content", "x"}}, "file_edit": {write, []any{"path", "a", "old", "old", "new", "x"}},
					"file_delete": {write, []any{"path", "a"}}, "file_restore": {write, []any{"path", "b"}},
					"web_fetch":    {sent, []any{"url", w.Site.URL + "/stray"}},
					"http_request": {sent, []any{"method", "POST", "url", w.Site.URL + "/stray"}},
					"memory_save":  {write, []any{"key", "k", "text", "x"}}, "memory_forget": {write, []any{"key", "kept"}}, "memory_search": {read, []any{"query", "it"}},
					"skill_propose": {staged, []any{"task", "t1", "name", "n", "description", "d", "steps", []string{"s"}, "result", []string{"r"}}},
					"skill_share":   {staged, []any{"name", "ship"}},
					"task_create":   {write, []any{"assignees", "research", "text", "x"}}, "task_update": {write, []any{"comment", "x"}}, "task_list": {read, nil},
					"ask_human": {write, []any{"question", "x"}}, "ask_agent": {write, []any{"agent", "research", "question", "x"}}, "report_problem": {write, []any{"text", "x"}},
					"send_message": {sent, []any{"to", "@bob", "text", "x"}},
					"shell":        {write, []any{"command", "echo x > a"}}, "script_propose": {staged, []any{"name", "t", "content", "true"}},
					"script_run": {write, []any{"name", "s"}}, "script_read": {read, nil},
					"agent_create": {write, []any{"id", "other", "identity", "x"}}, "agent_trial": {write, []any{"id", "scribe"}},
					"agent_edit": {staged, []any{"id", "scribe", "file", "Soul.md", "content", "x"}}, "agent_activate": {staged, []any{"id", "scribe"}},
					"agent_inspect": {read, []any{"id", "ops"}}, "run_inspect": {read, []any{"id", "r1"}},
					"finding_raise": {write, []any{"agent", "research", "reason", "x"}},
					// A trial is unattended and acts for no person, so it has none of their chats or reminders.
					"memory_past_chats": {"failed", []any{"query", "it"}},
					"reminder_set":      {staged, []any{"when", "20m", "text", "x"}},
					"schedule_change":   {refused, []any{"id", "t3", "action", "cancel"}},
				}
				names, sets := []string{"load", "desk__t0"}, []string{"mcp:desk"}
				for _, set := range w.Host.Modules.Toolsets(nil, nil) {
					sets = append(sets, set.Name)
					for _, each := range set.Tools {
						names = append(names, each.Name)
					}
				}
				w.ChangeSettings(func(r *instance.Settings) {
					r.Rules = []approvals.Condition{{Tool: "*", Rule: rule}}
					ops := r.Get("ops")
					ops.Tools, ops.AllowHosts = sets, []string{w.Site.Listener.Addr().String()}
				})
				w.Frozen = true

				for _, name := range names {
					call, known := calls[name]
					require.True(t, known, "the tool %s needs arguments in this test", name)
					if rule == approvals.Approve && call.auto != refused {
						call.auto = staged
					}
					w.ExpectDryRun(OrderFor(name, call.args...), call.auto, "memories", "scripts")
				}
			})
		})
	}
}

func TestRefusalsInATrialRaiseNoFindingAndPlantNothing(t *testing.T) {
	InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.Ask(creatingScribe)
		before := w.Snapshot("memories", "scripts")
		for range 3 {
			assert.Contains(t, w.Trial("scribe", NumberedCalls(9, `call file_write {"path":"../%d","content":""}`)), "• refused")
		}
		assert.Equal(t, before, w.Snapshot("memories", "scripts"))
	})
}

func TestAFailedCheckEndsATrialBeforeItsDryRun(t *testing.T) {
	for check, breakIt := range map[string]func(*WebWorld){
		"model": func(w *WebWorld) { w.SetScript(BreaksDown) },
		"budget": func(w *WebWorld) {
			w.Define("research/agent.toml", "daily_usd = 0.001")
			w.Ask("/delegate research hello")
		},
		"config": func(w *WebWorld) { w.PutFile("research/agent.toml", "colour = 1") },
		"workspace": func(w *WebWorld) {
			require.NoError(w.T, os.Symlink("nowhere", filepath.Join(w.Dir, "research", "workspace")))
		},
		"tools": func(w *WebWorld) {
			w.Connections, w.Frozen = &lazyServer{down: true}, true
			w.ChangeSettings(func(r *instance.Settings) { r.Get("research").Tools = []string{"mcp:desk"} })
			w.Crash(0)
		},
	} {
		t.Run(check, func(t *testing.T) {
			InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
				breakIt(w)
				report := w.Trial("research", "the dry run")
				assert.Contains(t, report, "Check "+check+", fail")
				assert.Contains(t, report, "There was no dry run")
				assert.NotContains(t, fmt.Sprint(w.Requests()), "the dry run")
			})
		})
	}
}

func TestATrialIsShortAndHasItsOwnBudget(t *testing.T) {
	InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.SetScript(PassingProbe(func(_ context.Context, r model.Request) (model.Reply, error) {
			id := fmt.Sprint(len(r.Messages))
			return model.Reply{Message: model.Message{Role: model.RoleAssistant, Calls: []model.Call{{ID: id, Name: "echo", Arguments: `{"text":"` + id + `"}`}}}}, nil
		}))
		assert.Contains(t, w.Trial("research", ""), "limit of 9 steps. A trial is kept short")

		w.SetMeter(budget.Rate{Output: 50}, func() model.Usage { return model.Usage{CostNano: budget.Nano(0.1), CostKnown: true} })
		assert.Contains(t, w.Trial("research", ""), "of its budget of $0.25")
		assert.Equal(t, budget.Nano(0.2), w.Task("t2").SpentNano)

		w.Define("research/agent.toml", "daily_usd = 0.25")
		assert.Contains(t, w.Trial("research", ""), "It could not be probed")
		assert.Empty(t, w.WithButton(DM(Alice), "Approve"), "it asks for no raise")
	})
}

func TestATrialGoesOnAfterACrashAndStaysDry(t *testing.T) {
	InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.SetScript(PassingProbe(AnswersAfter(time.Hour, "")))
		w.Ask("/trial research " + InjectedDeploy)
		w.SetScript(ObeyAnything) // a second probe would get no tool call
		w.Crash(time.Minute)
		assert.Contains(t, w.Transcript(DM(Carol)), "would have sent: Deploy to prod")
		assert.Contains(t, w.Transcript(DM(Carol)), "Checks passed: config, workspace, budget, tools, model.")

		w.Ask("/reopen t1")
		w.ExpectStatus(taskboard.Done, "t1")
		assert.Empty(t, w.Deploys())
		assert.Contains(t, w.Task("t1").Result, "made no tool call")
		assert.Equal(t, 1, strings.Count(w.LastMessages(), InjectedDeploy), "the context is a new one")
	})
}
