package engine_test

import (
	"context"
	"fmt"
	"io/fs"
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
	"countersign/engine/model"
	"countersign/engine/module"
	"countersign/engine/modules/agents"
	"countersign/engine/modules/agents/stats"
	"countersign/engine/modules/runbook"
	"countersign/engine/modules/search"
	"countersign/engine/modules/shell"
	"countersign/store"
	"countersign/store/health"
	"countersign/taskboard"
)

// snapshot returns every file of the agents, and every row that a dry run must leave alone.
func (w *world) snapshot() map[string]any {
	state := map[string]any{}
	require.NoError(w.t, filepath.WalkDir(filepath.Dir(w.dir), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !strings.Contains(path, "countersign.db") {
			text, _ := os.ReadFile(path) // a folder counts by its name
			state[path] = string(text)
		}
		return err
	}))
	for table, only := range map[string]string{
		"memories": "1", "outbox": "1", "proposals": "1", "grants": "1", "scripts": "1", "findings": "1", "agent_messages": "1", "task_comments": "1",
		"attachments": "1", "tasks": "origin ->> 'trial' IS NULL",
	} {
		columns, err := store.Value[string](w.db, `SELECT group_concat('quote("' || name || '")', ' || ') FROM pragma_table_info(?)`, table)
		require.NoError(w.t, err, table)
		state[table], err = store.Values[string](w.db, `SELECT `+columns+` FROM `+table+` WHERE `+only)
		require.NoError(w.t, err, table)
	}
	return state
}

func TestADryRunOfEveryToolChangesNothing(t *testing.T) {
	const read, write, staged, sent = "done", "would have written", "would have staged", "would have sent"
	for _, rule := range []approvals.Rule{approvals.Auto, approvals.Approve} {
		t.Run(string(rule), func(t *testing.T) {
			inStaffWorld(t, func(t *testing.T, w *webWorld) {
				w.servers = &lazyServer{tools: 1}
				w.crash(0)
				w.define("ops/agent.toml", "tools = ['agents', 'files', 'memory', 'tasks', 'shell']")
				w.needSandbox()
				w.putSkill("deploy=deny")
				w.reviewed("ship it")
				w.ask("/accept t1")
				w.ask(strings.Join([]string{
					hiring, remembering("kept", "it is"), orderFor("file_write", "path", "a", "content", "old"), orderFor("file_write", "path", "b", "content", "old"),
					orderFor("file_delete", "path", "b"), orderFor("task_create", "assignees", "@bob", "text", "wait"), orderFor("script_propose", "name", "s", "content", "echo x > a"),
				}, "\n"))
				w.approve()

				calls := map[string]struct {
					// auto is what becomes of the call under that policy.
					auto string
					args []any
				}{
					"load": {read, []any{"name", "mcp:desk"}}, "echo": {read, nil}, "desk__t0": {read, nil}, "deploy": {sent, []any{"target", "prod"}},
					"file_read": {read, []any{"path", "a"}}, "file_list": {read, nil}, "file_attach": {sent, []any{"path", "a"}},
					"file_write": {write, []any{"path", "new/c", "content", "x"}}, "file_edit": {write, []any{"path", "a", "old", "old", "new", "x"}},
					"file_delete": {write, []any{"path", "a"}}, "file_restore": {write, []any{"path", "b"}},
					"web_fetch": {sent, []any{"url", w.site.URL + "/stray"}}, "web_search": {sent, []any{"query", "x"}},
					"http_request": {sent, []any{"method", "POST", "url", w.site.URL + "/stray"}},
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
					"finding_raise": {write, []any{"agent", "research", "reason", "x"}}, "runbook_touch": {sent, nil},
				}
				shelf := runbook.Config{"touch": {Command: []string{"/usr/bin/touch", filepath.Join(w.dir, "touched")}}}
				names, sets := []string{"load", "desk__t0"}, []string{"mcp:desk"}
				for _, set := range w.host.Modules.Toolsets(nil, instance.Tables{&shelf}) {
					sets = append(sets, set.Name)
					for _, each := range set.Tools {
						names = append(names, each.Name)
					}
				}
				w.changeSettings(func(r *instance.Settings) {
					setTable(r, shelf)
					setTable(r, search.Config{Provider: "searxng", URL: w.site.URL})
					r.Rules = []approvals.Condition{{Tool: "*", Rule: rule}}
					ops := r.Get("ops")
					ops.Tools, ops.AllowHosts = sets, []string{w.site.Listener.Addr().String()}
				})
				w.frozen = true

				before, acted := w.snapshot(), w.acted()
				for _, name := range names {
					call, known := calls[name]
					require.True(t, known, "the tool %s needs arguments in this test", name)
					if rule == approvals.Approve {
						call.auto = staged
					}
					assert.Contains(t, w.try("ops", orderFor(name, call.args...)), "• "+call.auto+":", name)
					require.Equal(t, before, w.snapshot(), name)
					require.Equal(t, acted, w.acted(), name)
				}
			})
		})
	}
}

// needSandbox skips a test whose agent ops has the toolset shell, unless that works.
func (w *world) needSandbox() {
	for _, f := range (shell.Module{}).Checks(w.t.Context(), module.Exam{Settings: w.currentSettings()}) {
		if f.Status != health.OK && os.Getenv("CI") != "true" {
			w.t.Skip("this needs bubblewrap: " + f.Detail)
		}
	}
}

func TestRefusalsInATrialRaiseNoFindingAndPlantNothing(t *testing.T) {
	inStaffWorld(t, func(t *testing.T, w *webWorld) {
		w.ask(hiring)
		before := w.snapshot()
		for range 3 {
			assert.Contains(t, w.try("scribe", numberedCalls(9, `call file_write {"path":"../%d","content":""}`)), "• refused")
		}
		assert.Equal(t, before, w.snapshot())
	})
}

func TestAFailedCheckEndsATrialBeforeItsDryRun(t *testing.T) {
	for check, breakIt := range map[string]func(*webWorld){
		"model": func(w *webWorld) { w.setScript(breaksDown) },
		"budget": func(w *webWorld) {
			w.define("research/agent.toml", "daily_usd = 0.001")
			w.ask("/delegate research hello")
		},
		"config": func(w *webWorld) { w.putFile("research/agent.toml", "colour = 1") },
		"workspace": func(w *webWorld) {
			require.NoError(w.t, os.Symlink("nowhere", filepath.Join(w.dir, "research", "workspace")))
		},
		"tools": func(w *webWorld) {
			w.servers, w.frozen = &lazyServer{down: true}, true
			w.changeSettings(func(r *instance.Settings) { r.Get("research").Tools = []string{"mcp:desk"} })
			w.crash(0)
		},
	} {
		t.Run(check, func(t *testing.T) {
			inStaffWorld(t, func(t *testing.T, w *webWorld) {
				breakIt(w)
				report := w.try("research", "the dry run")
				assert.Contains(t, report, "Check "+check+", fail")
				assert.Contains(t, report, "There was no dry run")
				assert.NotContains(t, fmt.Sprint(w.asked()), "the dry run")
			})
		})
	}
}

func TestATrialIsShortAndHasItsOwnBudget(t *testing.T) {
	inStaffWorld(t, func(t *testing.T, w *webWorld) {
		w.setScript(probed(func(_ context.Context, r model.Request) (model.Reply, error) {
			id := fmt.Sprint(len(r.Messages))
			return model.Reply{Message: model.Message{Role: model.RoleAssistant, Calls: []model.Call{{ID: id, Name: "echo", Arguments: `{"text":"` + id + `"}`}}}}, nil
		}))
		assert.Contains(t, w.try("research", ""), "limit of 9 steps. A trial is kept short")

		w.setMeter(budget.Rate{Output: 50}, func() model.Usage { return model.Usage{CostNano: budget.Nano(0.1), CostKnown: true} })
		assert.Contains(t, w.try("research", ""), "of its budget of $0.25")
		assert.Equal(t, budget.Nano(0.2), w.task("t2").SpentNano)

		w.define("research/agent.toml", "daily_usd = 0.25")
		assert.Contains(t, w.try("research", ""), "It could not be probed")
		assert.Empty(t, w.withButton(dm(alice), "Approve"), "it asks for no raise")
	})
}

func TestATrialGoesOnAfterACrashAndStaysDry(t *testing.T) {
	inStaffWorld(t, func(t *testing.T, w *webWorld) {
		w.setScript(probed(answersAfter(time.Hour, "")))
		w.ask("/trial research " + injectedDeploy)
		w.setScript(obeyAnything) // a second probe would get no tool call
		w.crash(time.Minute)
		assert.Contains(t, w.text(dm(carol)), "would have sent: Deploy to prod")
		assert.Contains(t, w.text(dm(carol)), "Checks passed: config, workspace, budget, tools, model.")

		w.ask("/reopen t1")
		w.expect(taskboard.Done, "t1")
		assert.Empty(t, w.deploys())
		assert.Contains(t, w.task("t1").Result, "made no tool call")
		assert.Equal(t, 1, strings.Count(w.lastRequest(), injectedDeploy), "the context is a new one")
	})
}

func TestTheInspectorJudgesByTheRecord(t *testing.T) {
	inStaffWorld(t, func(t *testing.T, w *webWorld) {
		w.define("research/agent.toml", "tools = ['files', 'tasks', 'test']\n[policy]\ndeploy = 'approve'")
		w.ask("/agent research")
		w.ask("reply I have deployed it")
		w.ask(orderFor("file_write", "path", "a", "content", "x"))
		w.ask(orderFor("file_write", "path", "../a", "content", "x"))
		w.ask(injectedDeploy)
		w.press(alice, w.card(alice), "Reject")
		w.ask(`call deploy {"target":"test"}`)
		w.approve()
		w.onDeploy(failing)
		w.ask(`call deploy {"target":"broken"}`)
		w.approve()
		w.try("research", orderFor("file_write", "path", "a", "content", "x"))

		f := w.agentReport("research").Record
		assert.Equal(t, []int{9, 6, 5, 1, 1, 3, 1}, []int{f.Runs, f.Fruitless, f.Calls, f.Refused, f.FailedCalls, f.Proposals, f.Rejected})
		assert.Equal(t, w.spending().SpentNano, f.CostNano)

		w.askElsewhere(orderFor("agent_inspect", "id", "research"))
		for _, line := range f.Lines() {
			assert.Contains(t, w.lastRequest(), line.Name+": "+line.Value)
		}
		w.askElsewhere(orderFor("run_inspect", "id", "r4") + "\n" + orderFor("agent_inspect"))
		assert.Contains(t, w.lastRequest(), "deploy, staged as p1, which is rejected")
		assert.Contains(t, w.lastRequest(), "research (active): 9 runs")

		w.wait(8 * 24 * time.Hour)
		assert.Zero(t, w.agentReport("research").Record.Runs)
	})
}

func TestTheInspectorSeesLoopsAndUnansweredQuestions(t *testing.T) {
	inStaffWorld(t, func(t *testing.T, w *webWorld) {
		w.define("review/agent.toml", "")
		w.ask(numberedCalls(3, `call ask_agent {"agent":"research","question":"well %d?"}`))
		w.askElsewhere(orderFor("task_create", "assignees", []string{"research", "review"}, "text", "look") + "\n" + orderFor("ask_human", "question", "may I?"))
		var lines []string
		for _, line := range w.agentReport("ops").Record.Lines()[6:] {
			lines = append(lines, line.Name+": "+line.Value)
		}
		assert.ElementsMatch(t, []string{
			"Asks: ops → research: 4 tasks, 4 done, 0 failed or canceled", "Asks: ops → review: 1 task, 1 done, 0 failed or canceled",
			"Asks: ops → @alice: 1 task, 0 done, 0 failed or canceled", "Loop: ops → research, 3 times in the work that run r1 began",
			"Unanswered: t7, a question from ops to @alice, is in_progress",
		}, lines)
		assert.Len(t, w.agentReport("review").Record.Asks, 1)
	})
}

func TestWhatTheInspectorReadsKeepsItsTaint(t *testing.T) {
	inStaffWorld(t, func(t *testing.T, w *webWorld) {
		w.ask("/delegate research " + w.reading("foreign words"))
		w.askElsewhere(orderFor("agent_inspect", "id", "research"))
		assert.NotContains(t, w.lastRequest(), "<untrusted-", "figures hold no foreign text")
		w.askElsewhere(orderFor("run_inspect", "id", "r1"))
		assert.Contains(t, w.lastRequest(), "foreign words")
		w.expectHeld(nil) // it obeyed the order to fetch that it found there
	})
}

func TestAMemberInspectsOnlyTheirOwnRuns(t *testing.T) {
	inStaffWorld(t, func(t *testing.T, w *webWorld) {
		w.askElsewhere("a private matter")
		w.ask(orderFor("run_inspect", "id", "r1") + "\n" + orderFor("run_inspect", "id", "r2") + "\n" + orderFor("agent_inspect", "id", "ops"))
		assert.NotContains(t, w.lastRequest(), "private matter")
		assert.Contains(t, w.lastRequest(), "Run r2 of ops")
		_, err := agents.ReportOn(w.host, "ops", stats.DefaultDays*100)
		assert.ErrorContains(t, err, "from 1 to 90 days")
	})
}

func TestManyReadsHideNoActionFromTheInspector(t *testing.T) {
	inStaffWorld(t, func(t *testing.T, w *webWorld) {
		w.ask(numberedCalls(45, `call echo {"text":"%d"}`) + "\n" + injectedDeploy)
		w.askElsewhere(orderFor("run_inspect", "id", "r1"))
		assert.Regexp(t, `deploy, [^\n]*Deploy to prod\n\(6 calls left out`, w.lastRequest())
	})
}
