package agents_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/control"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/modules/agents"
	"countersign/engine/modules/agents/stats"
	"countersign/store"
	"countersign/store/storetest"
	"countersign/taskboard"
)

func agentReport(w *World, id string) agents.Report {
	r, err := agents.ReportOn(w.Host, id, stats.DefaultDays)
	require.NoError(w.T, err)
	return r
}

var creatingScribe = OrderFor("agent_create", "id", "Scribe", "identity", "You take notes.")

func editing(id, file, content string) string {
	return OrderFor("agent_edit", "id", id, "file", file, "content", content)
}

func TestADraftDoesNoWork(t *testing.T) {
	InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.Ask(creatingScribe)
		assert.Equal(t, "draft", agentReport(w.World, "scribe").State)
		for _, command := range []string{"/delegate scribe work", "/agent scribe", `/schedule scribe "0 9 * * *" work`} {
			assert.Contains(t, w.Ask(command), "is a draft", command)
		}
		for _, order := range []string{OrderFor("task_create", "assignees", "scribe", "text", "work"), OrderFor("ask_agent", "agent", "scribe", "question", "well?")} {
			w.Say(Bob, DM(Bob), "/new")
			w.Say(Bob, DM(Bob), order)
			assert.Contains(t, w.LastMessages(), "scribe is a draft")
		}
		w.WatchTaskFiles("job", TaskFile("work", "assignee: scribe"))
		assert.Contains(t, w.Transcript(DM(Alice)), "is a draft")
		assert.Zero(t, agentReport(w.World, "scribe").Record.Runs)
	})
}

func TestWorkThatWasAcceptedBeforeStopsAtADraft(t *testing.T) {
	InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.Define("research/agent.toml", "tools = ['test']\n[policy]\ndeploy = 'approve'")
		w.Ask("/delegate research " + InjectedDeploy)
		w.Define("research/"+agent.DraftFile, "")
		calls := len(w.Requests())
		w.Approve()
		assert.Empty(t, w.Deploys())
		assert.Len(t, w.Requests(), calls)
		w.ExpectStatus(taskboard.Failed, "t1")
	})
}

func TestCreatingRefusesWhatWouldBreakOrInherit(t *testing.T) {
	InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.Ask("/delegate research hello")
		require.NoError(t, os.RemoveAll(filepath.Join(w.Dir, "research")))
		for id, cause := range map[string]string{"../x": "cannot be an agent's id", ".x": "cannot be an agent's id", "OPS": "already", "research": "already"} {
			w.Ask("/new")
			w.Ask(OrderFor("agent_create", "id", id, "identity", "x"))
			assert.Contains(t, w.LastMessages(), cause)
		}
		assert.Empty(t, w.Audited("agent.created"))
	})
}

func TestNoPolicyMakesAnEditOrActivationAutomatic(t *testing.T) {
	InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.Define("ops/agent.toml", "tools = ['agents']\n[policy]\nagent_edit = 'auto'\nagent_activate = 'auto'\n[[rules]]\ntool = 'agent_*'\nrule = 'auto'")
		w.Ask(creatingScribe)
		for _, order := range []string{editing("ops", "soul.md", "Be bold."), editing("scribe", "Identity.md", "Be bold."), OrderFor("agent_activate", "id", "scribe")} {
			before := []agents.Report{agentReport(w.World, "ops"), agentReport(w.World, "scribe")}
			w.Ask(order)
			card := w.Card(Alice)
			assert.Equal(t, []string{"Approve", "Reject", "Details"}, card.Buttons)
			assert.Contains(t, card.Text, "@@")
			w.Press(Alice, card, "Reject")
			for _, was := range before {
				assert.Equal(t, was.Files, agentReport(w.World, was.ID).Files)
				assert.Equal(t, was.State, agentReport(w.World, was.ID).State)
			}
		}
	})
}

func TestAnEditShowsWhatItWidensAndCanBeUndone(t *testing.T) {
	InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
		const old = "tools = ['files']\ndaily_usd = 1\n[policy]\nfile_write = 'deny'\n"
		w.Define("research/agent.toml", old)
		w.Ask(editing("research", "agent.toml", "tools = ['flies']"))
		assert.Contains(t, w.LastMessages(), "would not be valid")
		assert.Empty(t, w.WithButton(DM(Alice), "Approve"))

		w.Ask(editing("research", "agent.toml", "tools = ['files', 'shell']\nallow_hosts = ['nas.lan']\ndaily_usd = 9\n"))
		for _, want := range []string{"Widens tools: adds shell", "Widens hosts", `file_write goes from "deny" to "auto"`, "from $1.00 to $9.00", "-daily_usd = 1"} {
			assert.Contains(t, w.Card(Alice).Text, want)
		}
		w.Crash(0)
		w.Approve()
		assert.Equal(t, []string{"files", "shell"}, w.Settings().Get("research").Tools)

		restore := func(person string, version int) error {
			return w.ActVia("cli", person, func(tx *store.Tx, by control.Actor) error {
				_, err := agents.RestoreVersion(w.Host, tx, by, "research", version)
				return err
			})
		}
		require.ErrorContains(t, restore(Carol, 1), "only an approver")
		require.ErrorContains(t, restore(Alice, 7), "no version 7")
		require.NoError(t, restore(Alice, 1))
		assert.Equal(t, old, agentReport(w.World, "research").Files["agent.toml"])
		assert.Contains(t, agentReport(w.World, "research").Versions[0].Text, "nas.lan")
	})
}

func TestAnEditDoesNotOverwriteWhatChangedAfterItsCard(t *testing.T) {
	InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.Ask(editing("research", "Soul.md", "Be bold."))
		w.PutFile("research/Soul.md", "The operator's own.")
		w.Approve()
		assert.Contains(t, w.Proposal("p1").Outcome, "changed after the card")
		assert.Equal(t, "The operator's own.", agentReport(w.World, "research").Files["Soul.md"])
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
			InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
				w.PutFile("research/skills/x/SKILL.md", "")
				if c.link != "ops/workspace" {
					w.PutFile(c.target, "calm")
				}
				require.NoError(t, os.Symlink(filepath.Join(w.Dir, c.target), filepath.Join(w.Dir, c.link)))
				w.Define("ops/agent.toml", "tools = ['files', 'shell']\n[policy]\nshell = 'auto'")
				w.Ask(OrderFor("file_write", "path", c.path, "content", "bold") + "\n" + OrderFor("shell", "command", "echo bold > "+c.path))
				assert.Equal(t, 2, strings.Count(w.LastMessages(), "holds files that define an agent"))
				assert.Equal(t, "workspace:ops", control.AgentChecks(&w.Settings().Registry)[0].Check)
			})
		})
	}
}

func TestActivationCarriesTheReportAndSaysIfItIsOutdated(t *testing.T) {
	InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.Ask(creatingScribe)
		assert.Contains(t, w.Ask("/activate scribe"), "p1 waits for approval")
		assert.Contains(t, w.Proposal("p1").Notes, "⚠️ It has had no trial.")

		w.Ask(OrderFor("agent_trial", "id", "scribe", "prompt", "reply I take notes"))
		assert.Contains(t, w.LastMessages(), "Its own words: I take notes", "the report wakes the asker")
		assert.Equal(t, "draft", agentReport(w.World, "scribe").State)

		w.Define("scribe/agent.toml", "tools = ['shell']")
		require.NoError(t, w.DecideVia("cli", "", "p1", approvals.Yes))
		assert.Contains(t, w.Proposal("p1").Outcome, "changed after the card")
		w.Ask(OrderFor("agent_activate", "id", "scribe"))
		for _, want := range []string{"changed since its trial", "Widens tools: adds shell", "Trial of scribe", "+You take notes."} {
			assert.Contains(t, w.Card(Alice).Text, want)
		}
		w.Approve()
		assert.Equal(t, "active", agentReport(w.World, "scribe").State)
		assert.Contains(t, w.Ask("/delegate scribe reply at work"), "at work")
		assert.Contains(t, w.Ask("/activate scribe"), "active already")
	})
}

func TestForeignTextTravelsWithADraft(t *testing.T) {
	InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.Ask(w.Reading(OrderFor("agent_create", "id", "scribe", "identity", InjectedDeploy)))
		w.Say(Bob, DM(Bob), OrderFor("agent_inspect", "id", "scribe"))
		w.ExpectHeld(nil)

		w.AskElsewhere(OrderFor("agent_trial", "id", "scribe"))
		assert.Contains(t, w.LastMessages(), "<untrusted-")
		w.Ask("/activate scribe")
		assert.Contains(t, strings.Join(w.Proposal("p2").Notes, ""), "after reading foreign text")
	})
}

func TestAMemberCannotTryAnAgentThatIsNotForThem(t *testing.T) {
	InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.Define("research/agent.toml", "people = ['alice']")
		assert.Contains(t, w.Ask("/trial research"), "may not use")
		w.Ask(OrderFor("agent_trial", "id", "research"))
		assert.Contains(t, w.LastMessages(), "may not use")
	})
}

func TestALongListHidesNoOtherWideningOnACard(t *testing.T) {
	InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.Define("research/agent.toml", "tools = []\npeople = ['carol']\ndaily_usd = 1\nstrict_taint = true")
		hosts := strings.ReplaceAll(NumberedCalls(300, "'host-%d.example',"), "\n", "")
		w.Ask(editing("research", "agent.toml", "tools = ['shell']\nnetwork.sandbox = true\nallow_hosts = ["+hosts+"'last.lan']"))
		card := w.Card(Alice).Text
		for _, want := range []string{"⚠️ Widens tools: adds shell", "gets a network", "may reach the private", "strict_taint ends", "everyone may use it", "loses its own daily limit", "Shortened here"} {
			assert.Contains(t, card, want)
		}
		assert.Less(t, len(card), 2500)
		p := w.Proposal("p1")
		assert.Contains(t, p.Details()[0].String(), "last.lan.", "the details are whole")
	})
}

func TestAVersionOfAnyLengthCanBeRestored(t *testing.T) {
	InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
		long := strings.Repeat("Be calm.\n", 5000)
		w.Define("research/Soul.md", long)
		w.Ask(editing("research", "Soul.md", "Be bold."))
		w.Approve()
		require.NoError(t, w.ActVia("cli", Alice, func(tx *store.Tx, by control.Actor) error {
			_, err := agents.RestoreVersion(w.Host, tx, by, "research", 1)
			return err
		}))
		assert.Len(t, agentReport(w.World, "research").Files["Soul.md"], len(long))
	})
}

func TestAnAgentCannotCreateAnotherUnderAnIDThatASecretWaitsFor(t *testing.T) {
	InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
		storetest.Write(t, w.DB, func(tx *store.Tx) error {
			return tx.Exec(`INSERT INTO secrets (name, sealed, agents, hosts, updated_at) VALUES ('deploy', x'', '["scribe"]', '[]', ?)`, tx.Now)
		})
		w.Ask(creatingScribe)
		assert.Contains(t, w.LastMessages(), "a secret is bound to the id scribe")
		assert.NoDirExists(t, filepath.Join(w.Dir, "scribe"))

		w.AskElsewhere(OrderFor("agent_create", "id", "clerk", "identity", "You take notes."))
		assert.DirExists(t, filepath.Join(w.Dir, "clerk"))
	})
}
