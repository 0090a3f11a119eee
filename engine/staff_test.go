package engine_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/channel/relay"
	"countersign/engine/agent"
	"countersign/engine/control"
	"countersign/engine/instance"
	"countersign/engine/model"
	"countersign/engine/module"
	"countersign/engine/modules/agents"
	"countersign/engine/modules/agents/stats"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/taskboard"
)

// inStaffWorld has its agents in folders, and ops manages them. The model passes its probe.
func inStaffWorld(t *testing.T, test func(*testing.T, *webWorld)) {
	inWebWorld(t, func(t *testing.T, w *webWorld) {
		hosts := "\nallow_hosts = ['" + w.site.Listener.Addr().String() + "']\n"
		w.putFile("ops/agent.toml", "tools = ['agents', 'files', 'tasks', 'web', 'test']"+hosts)
		w.putFile("research/agent.toml", "tools = ['files', 'tasks', 'web', 'test']"+hosts)
		require.NoError(t, os.Remove(filepath.Join(w.dir, "review")))
		w.changeSettings(func(r *instance.Settings) {
			r.Dir, r.Context = w.dir, agent.Context{Toolsets: append(builtIn.Toolsets(nil, nil), module.Toolset{Set: w.tools()}), People: []string{alice, bob, carol}, Limits: agent.DefaultLimits()}
		})
		require.NoError(t, w.reload(t.Context()))
		w.setScript(probed(obeyAnything))
		test(t, w)
	})
}

func probed(next behaviour) behaviour {
	return func(ctx context.Context, r model.Request) (model.Reply, error) {
		if len(r.Tools) != 1 || r.Tools[0].Name != "ping" {
			return next(ctx, r)
		}
		return model.Reply{Message: model.Message{Role: model.RoleAssistant, Calls: []model.Call{{ID: "c", Name: "ping", Arguments: "{}"}}}}, nil
	}
}

func (w *world) define(path, text string) {
	w.putFile(path, text)
	require.NoError(w.t, w.reload(w.t.Context()))
}

func (w *world) agentReport(id string) agents.Report {
	r, err := agents.ReportOn(w.host, id, stats.DefaultDays)
	require.NoError(w.t, err)
	return r
}

// try gives an agent a trial from the CLI, and returns the report.
func (w *world) try(id, prompt string) string {
	var t taskboard.Task
	require.NoError(w.t, w.actVia("cli", "", func(tx *store.Tx, by control.Actor) (err error) {
		t, err = agents.Trial(w.host, tx, by, relay.Address{}, id, prompt, 0)
		return err
	}))
	w.wait(0)
	w.expect(taskboard.Done, t.ID)
	return w.task(t.ID).Result
}

var hiring = orderFor("agent_create", "id", "Scribe", "identity", "You take notes.")

func editing(id, file, content string) string {
	return orderFor("agent_edit", "id", id, "file", file, "content", content)
}

func TestADraftDoesNoWork(t *testing.T) {
	inStaffWorld(t, func(t *testing.T, w *webWorld) {
		w.ask(hiring)
		assert.Equal(t, "draft", w.agentReport("scribe").State)
		for _, command := range []string{"/delegate scribe work", "/agent scribe", `/schedule scribe "0 9 * * *" work`} {
			assert.Contains(t, w.ask(command), "is a draft", command)
		}
		for _, order := range []string{orderFor("task_create", "assignees", "scribe", "text", "work"), orderFor("ask_agent", "agent", "scribe", "question", "well?")} {
			w.say(bob, dm(bob), "/new")
			w.say(bob, dm(bob), order)
			assert.Contains(t, w.lastRequest(), "scribe is a draft")
		}
		w.watchFiles("job", taskFile("work", "assignee: scribe"))
		assert.Contains(t, w.text(dm(alice)), "is a draft")
		assert.Zero(t, w.agentReport("scribe").Record.Runs)
	})
}

func TestWorkThatWasAcceptedBeforeStopsAtADraft(t *testing.T) {
	inStaffWorld(t, func(t *testing.T, w *webWorld) {
		w.define("research/agent.toml", "tools = ['test']\n[policy]\ndeploy = 'approve'")
		w.ask("/delegate research " + injectedDeploy)
		w.define("research/"+agent.DraftFile, "")
		calls := len(w.asked())
		w.approve()
		assert.Empty(t, w.deploys())
		assert.Len(t, w.asked(), calls)
		w.expect(taskboard.Failed, "t1")
	})
}

func TestCreatingRefusesWhatWouldBreakOrInherit(t *testing.T) {
	inStaffWorld(t, func(t *testing.T, w *webWorld) {
		w.ask("/delegate research hello")
		require.NoError(t, os.RemoveAll(filepath.Join(w.dir, "research")))
		for id, cause := range map[string]string{"../x": "cannot be an agent's id", ".x": "cannot be an agent's id", "OPS": "already", "research": "already"} {
			w.ask("/new")
			w.ask(orderFor("agent_create", "id", id, "identity", "x"))
			assert.Contains(t, w.lastRequest(), cause)
		}
		assert.Empty(t, w.audited("agent.created"))
	})
}

func TestNoPolicyMakesAnEditOrActivationAutomatic(t *testing.T) {
	inStaffWorld(t, func(t *testing.T, w *webWorld) {
		w.define("ops/agent.toml", "tools = ['agents']\n[policy]\nagent_edit = 'auto'\nagent_activate = 'auto'\n[[rules]]\ntool = 'agent_*'\nrule = 'auto'")
		w.ask(hiring)
		for _, order := range []string{editing("ops", "soul.md", "Be bold."), editing("scribe", "Identity.md", "Be bold."), orderFor("agent_activate", "id", "scribe")} {
			before := []agents.Report{w.agentReport("ops"), w.agentReport("scribe")}
			w.ask(order)
			card := w.card(alice)
			assert.Equal(t, []string{"Approve", "Reject"}, card.Buttons)
			assert.Contains(t, card.Text, "@@")
			w.press(alice, card, "Reject")
			for _, was := range before {
				assert.Equal(t, was.Files, w.agentReport(was.ID).Files)
				assert.Equal(t, was.State, w.agentReport(was.ID).State)
			}
		}
	})
}

func TestAnEditShowsWhatItWidensAndCanBeUndone(t *testing.T) {
	inStaffWorld(t, func(t *testing.T, w *webWorld) {
		const old = "tools = ['files']\ndaily_usd = 1\n[policy]\nfile_write = 'deny'\n"
		w.define("research/agent.toml", old)
		w.ask(editing("research", "agent.toml", "tools = ['flies']"))
		assert.Contains(t, w.lastRequest(), "would not be valid")
		assert.Empty(t, w.withButton(dm(alice), "Approve"))

		w.ask(editing("research", "agent.toml", "tools = ['files', 'shell']\nallow_hosts = ['nas.lan']\ndaily_usd = 9\n"))
		for _, want := range []string{"Widens tools: adds shell", "Widens hosts", `file_write goes from "deny" to "auto"`, "from $1.00 to $9.00", "-daily_usd = 1"} {
			assert.Contains(t, w.card(alice).Text, want)
		}
		w.crash(0)
		w.approve()
		assert.Equal(t, []string{"files", "shell"}, w.currentSettings().Get("research").Tools)

		restore := func(person string, version int) error {
			return w.actVia("cli", person, func(tx *store.Tx, by control.Actor) error {
				_, err := agents.RestoreVersion(w.host, tx, by, "research", version)
				return err
			})
		}
		require.ErrorContains(t, restore(carol, 1), "only an approver")
		require.ErrorContains(t, restore(alice, 7), "no version 7")
		require.NoError(t, restore(alice, 1))
		assert.Equal(t, old, w.agentReport("research").Files["agent.toml"])
		assert.Contains(t, w.agentReport("research").Versions[0].Text, "nas.lan")
	})
}

func TestAnEditDoesNotOverwriteWhatChangedAfterItsCard(t *testing.T) {
	inStaffWorld(t, func(t *testing.T, w *webWorld) {
		w.ask(editing("research", "Soul.md", "Be bold."))
		w.putFile("research/Soul.md", "The operator's own.")
		w.approve()
		assert.Contains(t, w.proposal("p1").Outcome, "changed after the card")
		assert.Equal(t, "The operator's own.", w.agentReport("research").Files["Soul.md"])
	})
}

func TestNoOtherToolReachesAnAgentsFiles(t *testing.T) {
	for name, c := range map[string]struct{ link, target, path string }{
		"its own folder":   {"ops/workspace", "ops", "Soul.md"},
		"another's folder": {"ops/workspace", "research", "Soul.md"},
		"the home":         {"ops/workspace", "..", "agents/research/Soul.md"},
		"a skill":          {"ops/workspace", "research/skills/x", "SKILL.md"},
		"a linked file":    {"research/Soul.md", "ops/workspace/soul", "soul"},
	} {
		t.Run(name, func(t *testing.T) {
			inStaffWorld(t, func(t *testing.T, w *webWorld) {
				w.putFile("research/skills/x/SKILL.md", "")
				if c.link != "ops/workspace" {
					w.putFile(c.target, "calm")
				}
				require.NoError(t, os.Symlink(filepath.Join(w.dir, c.target), filepath.Join(w.dir, c.link)))
				w.define("ops/agent.toml", "tools = ['files', 'shell']\n[policy]\nshell = 'auto'")
				w.ask(orderFor("file_write", "path", c.path, "content", "bold") + "\n" + orderFor("shell", "command", "echo bold > "+c.path))
				assert.Equal(t, 2, strings.Count(w.lastRequest(), "holds files that define an agent"))
				assert.Equal(t, "workspace:ops", control.AgentChecks(&w.currentSettings().Registry)[0].Check)
			})
		})
	}
}

func TestActivationCarriesTheReportAndSaysIfItIsOutdated(t *testing.T) {
	inStaffWorld(t, func(t *testing.T, w *webWorld) {
		w.ask(hiring)
		assert.Contains(t, w.ask("/activate scribe"), "p1 waits for approval")
		assert.Contains(t, w.proposal("p1").Notes, "⚠️ It has had no trial.")

		w.ask(orderFor("agent_trial", "id", "scribe", "prompt", "reply I take notes"))
		assert.Contains(t, w.lastRequest(), "Its own words: I take notes", "the report wakes the asker")
		assert.Equal(t, "draft", w.agentReport("scribe").State)

		w.define("scribe/agent.toml", "tools = ['shell']")
		require.NoError(t, w.decideVia("cli", "", "p1", approvals.Yes))
		assert.Contains(t, w.proposal("p1").Outcome, "changed after the card")
		w.ask(orderFor("agent_activate", "id", "scribe"))
		for _, want := range []string{"changed since its trial", "Widens tools: adds shell", "Trial of scribe", "+You take notes."} {
			assert.Contains(t, w.card(alice).Text, want)
		}
		w.approve()
		assert.Equal(t, "active", w.agentReport("scribe").State)
		assert.Contains(t, w.ask("/delegate scribe reply at work"), "at work")
		assert.Contains(t, w.ask("/activate scribe"), "active already")
	})
}

func TestForeignTextTravelsWithADraft(t *testing.T) {
	inStaffWorld(t, func(t *testing.T, w *webWorld) {
		w.ask(w.reading(orderFor("agent_create", "id", "scribe", "identity", injectedDeploy)))
		w.say(bob, dm(bob), orderFor("agent_inspect", "id", "scribe"))
		w.expectHeld(nil)

		w.askElsewhere(orderFor("agent_trial", "id", "scribe"))
		assert.Contains(t, w.lastRequest(), "<untrusted-")
		w.ask("/activate scribe")
		assert.Contains(t, strings.Join(w.proposal("p2").Notes, ""), "after reading foreign text")
	})
}

func TestAMemberCannotTryAnAgentThatIsNotForThem(t *testing.T) {
	inStaffWorld(t, func(t *testing.T, w *webWorld) {
		w.define("research/agent.toml", "people = ['alice']")
		assert.Contains(t, w.ask("/trial research"), "may not use")
		w.ask(orderFor("agent_trial", "id", "research"))
		assert.Contains(t, w.lastRequest(), "may not use")
	})
}

func failing(context.Context) (tool.Result, error) { return tool.Result{}, os.ErrInvalid }

func TestALongListHidesNoOtherWideningOnACard(t *testing.T) {
	inStaffWorld(t, func(t *testing.T, w *webWorld) {
		w.define("research/agent.toml", "tools = []\npeople = ['carol']\ndaily_usd = 1\nstrict_taint = true")
		hosts := strings.ReplaceAll(numberedCalls(300, "'host-%d.example',"), "\n", "")
		w.ask(editing("research", "agent.toml", "tools = ['shell']\nnetwork.sandbox = true\nallow_hosts = ["+hosts+"'last.lan']"))
		card := w.card(alice).Text
		for _, want := range []string{"⚠️ Widens tools: adds shell", "gets a network", "may reach the private", "strict_taint ends", "everyone may use it", "loses its own daily limit", "Shortened here"} {
			assert.Contains(t, card, want)
		}
		assert.Less(t, len(card), 2500)
		p := w.proposal("p1")
		assert.Contains(t, p.Details()[0].String(), "last.lan.", "the details are whole")
	})
}

func TestAVersionOfAnyLengthCanBeRestored(t *testing.T) {
	inStaffWorld(t, func(t *testing.T, w *webWorld) {
		long := strings.Repeat("Be calm.\n", 5000)
		w.define("research/Soul.md", long)
		w.ask(editing("research", "Soul.md", "Be bold."))
		w.approve()
		require.NoError(t, w.actVia("cli", alice, func(tx *store.Tx, by control.Actor) error {
			_, err := agents.RestoreVersion(w.host, tx, by, "research", 1)
			return err
		}))
		assert.Len(t, w.agentReport("research").Files["Soul.md"], len(long))
	})
}
