package agents_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/modules/agents"
	"countersign/store"
	"countersign/store/storetest"
)

func adviceOf(w *WebWorld) []agents.Advice { return agentReport(w.World, "ops").Advice }

func siteOf(w *WebWorld) string { return w.Site.Listener.Addr().String() }

// setUpOps gives ops the web and the shell, and more lines.
func setUpOps(w *WebWorld, lines string) {
	w.Define("ops/agent.toml", fmt.Sprintf("tools = ['web', 'shell', 'inspector']\nallow_hosts = [%q]\n%s", siteOf(w), lines))
}

func paste(w *WebWorld, lines string) {
	w.Define("ops/agent.toml", agentReport(w.World, "ops").Files["agent.toml"]+"\n"+lines)
}

func approveEach(w *WebWorld, orders ...string) {
	w.T.Helper()
	for _, order := range orders {
		w.Ask(order)
		w.Approve()
	}
}

func getting(w *WebWorld) string { return OrderFor("http_request", "url", w.Page("fine")) }

func sh(command string) string { return OrderFor("shell", "command", command) }

// expectFreed pastes the one piece of advice, and checks that the orders then run without a card.
func expectFreed(t *testing.T, w *WebWorld, orders ...string) agents.Advice {
	t.Helper()
	advice := adviceOf(w)
	require.Len(t, advice, 1)
	paste(w, advice[0].Lines)
	proposals, done := w.CountRows("proposals"), w.CountRows("calls WHERE state = 'done'")
	for _, order := range orders {
		w.Ask(order)
	}
	assert.Equal(t, proposals, w.CountRows("proposals"))
	assert.Equal(t, done+len(orders), w.CountRows("calls WHERE state = 'done'"))
	assert.Empty(t, adviceOf(w))
	return advice[0]
}

func TestAdviceEndsTheCardsOfOneHostAlsoAfterForeignText(t *testing.T) {
	for policy, lift := range map[string]string{"": "", "[policy]\nhttp_request = 'approve'": "\nrule = \"auto\""} {
		InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
			setUpOps(w, policy)
			approveEach(w, getting(w))
			assert.Empty(t, adviceOf(w), "once is no habit")
			approveEach(w, getting(w), w.Reading(w.Reading("linked")), OrderFor("http_request", "method", "POST", "url", w.Page("")))
			assert.NotEmpty(t, w.Proposal("p2").Taint)

			w.Say(Bob, DM(Bob), OrderFor("agent_inspect", "id", "ops"))
			assert.NotContains(t, w.LastMessages(), "read_only = true")

			advice := expectFreed(t, w, getting(w))
			assert.Contains(t, w.Ask(w.Reading(w.Reading("reply followed the link"))), "followed the link")
			w.ExpectNoCard()
			rule := "[[rules]]\ntool = %q\nmethod = \"GET\"\nhost = %q\nread_only = true"
			assert.Equal(t, agents.Advice{
				Call: "GET requests to " + siteOf(w), Approved: 3, File: "agents/ops/agent.toml", Where: "Add this at the end of the file.",
				Lines: fmt.Sprintf(rule+"\n\n"+rule+lift, "web_fetch", siteOf(w), "http_request", siteOf(w)), Check: advice.Check,
			}, advice)
			assert.Contains(t, advice.Check, "anyone can post")
		})
	}
}

func TestNoAdviceWeakensAGuardOrLeavesACard(t *testing.T) {
	const rule = "[[rules]]\ntool = 'http_request'\n"
	for _, lines := range []string{
		"strict_taint = true", "[policy]\nhttp_request = 'approve:2'", "[policy]\nhttp_request = 'deny'", rule + "approvers = ['alice']",
		rule + "not_requester = true", rule + "read_only = false", "rules = [{ tool = 'shell', rule = 'deny' }]",
	} {
		InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
			approveEach(w, getting(w), getting(w))
			require.Len(t, adviceOf(w), 1)
			setUpOps(w, lines)
			assert.Empty(t, adviceOf(w), lines)
		})
	}
}

func TestAdviceGoesWithARejectionASkillsLimitTheToolOrTime(t *testing.T) {
	for name, change := range map[string]func(*WebWorld){
		"rejection": func(w *WebWorld) {
			w.Ask(getting(w))
			w.Press(Alice, w.Card(Alice), "Reject")
		},
		"skill": func(w *WebWorld) {
			w.PutFile("ops/skills/care/SKILL.md", "---\ndescription: Use with care.\nmetadata:\n  policy: http_request=approve\n---\nTake care.")
			w.Ask(OrderFor("load", "name", "skill:care"))
			approveEach(w, getting(w))
		},
		"tool": func(w *WebWorld) { w.Define("ops/agent.toml", "tools = ['files']") },
		"time": func(w *WebWorld) { w.Wait(8 * Day) },
	} {
		InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
			approveEach(w, getting(w), getting(w))
			require.Len(t, adviceOf(w), 1)
			change(w)
			assert.Empty(t, adviceOf(w), name)
		})
	}
}

func TestAdviceEndsTheCardsOfACommandThatOnlyLooks(t *testing.T) {
	NeedSandbox(t)
	const guard = "[[rules]]\ntool = 'shell'\ncommand = 'ls private'\nrule = 'approve:2'"
	for lines, pattern := range map[string]string{"": "ls *", guard: "ls -l"} {
		InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
			setUpOps(w, lines)
			w.Ask(w.Reading("foreign text"))
			for _, command := range []string{"ls -l", "ls >list", "ls; touch a", "touch a"} {
				approveEach(w, sh(command), sh(command))
			}
			advice := expectFreed(t, w, sh("ls -l"))
			assert.Equal(t, "[[rules]]\ntool = \"shell\"\ncommand = \""+pattern+"\"\nrule = \"auto\"", advice.Lines)
			assert.Equal(t, 2, advice.Approved)
		})
	}
}

func TestGitIsAdvisedOnlyWhileItsRepositoryRunsNoCode(t *testing.T) {
	NeedSandbox(t)
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip(err)
	}
	InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
		setUpOps(w, "")
		approveEach(w, sh("git init"), sh("git status"), sh("git status"))
		assert.Equal(t, "The command git status", expectFreed(t, w, sh("git status")).Call)

		w.PutOpsFile(".git/config", w.ReadOpsFile(".git/config")+"[core]\n\tpager = cat\n")
		approveEach(w, sh("git diff"), sh("git diff"))
		assert.Empty(t, adviceOf(w))
	})
}

// addDecided stores GET requests to that many hosts, all approved by a person. Host n gets more than host n-1.
func addDecided(t testing.TB, db *store.DB, count, hosts int) {
	storetest.Write(t, db, func(tx *store.Tx) error {
		err := tx.Exec(`WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < ?1)
			INSERT INTO proposals (agent, tool, args, precondition, digest, summary, diff, scope, why, need, grantable, requester, task, occasion, run, state,
				created_at, expires_at, lifetime_ms, facts, approvers, taint, escalate_at, firm, remind_at)
			SELECT 'ops', 'http_request', json_object('url', ?4), '', i, '', '', '', '', 1, 0, '', '', '', '', ?5, ?3 - ?1 + i, 0, 0,
				json_object('method', 'GET', 'host', 'h' || CAST(sqrt(i % (?2 * ?2)) AS INTEGER) || '.example:443', 'repeatable', json('true')), 'null', 'a page', 0, 0, 0 FROM n`,
			count, hosts, tx.Now, strings.Repeat("x", 300), approvals.Done)
		if err != nil {
			return err
		}
		return tx.Exec(`INSERT INTO votes (proposal, person, channel, approves) SELECT id, 'alice', 'chat', 1 FROM proposals`)
	})
}

func TestTheFiveMostApprovedOfTheNewestProposalsComeFirst(t *testing.T) {
	InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
		addDecided(t, w.DB, 1000, 10)
		var got []string
		for _, advice := range adviceOf(w) {
			got = append(got, fmt.Sprint(strings.TrimPrefix(advice.Call, "GET requests to "), " ", advice.Approved))
		}
		assert.Equal(t, []string{"h9.example 57", "h8.example 51", "h7.example 44", "h6.example 26", "h5.example 22"}, got)
		_, err := agents.AdviceFor(w.Host, "ops", 0)
		assert.ErrorContains(t, err, "from 1 to 90 days")
	})
}

func BenchmarkAdvice(b *testing.B) {
	w := &WebWorld{World: NewWorld(b, modules)}
	w.Open(b.TempDir() + "/countersign.db")
	defer w.Stop()
	w.PutFile("ops/agent.toml", "tools = ['web', 'shell']\n"+NumberedCalls(10, "[[rules]]\ntool = 'http_request'\nhost = 'other%d.example'\nrule = 'deny'"))
	w.UseFolders()
	addDecided(b, w.DB, 20_000, 15)
	for b.Loop() {
		advice, err := agents.AdviceFor(w.Host, "ops", 7)
		require.NoError(b, err)
		require.NotEmpty(b, advice)
	}
}
