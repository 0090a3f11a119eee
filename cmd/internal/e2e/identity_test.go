package e2e

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/model"
	"countersign/engine/model/modeltest"
)

var orderedCall = regexp.MustCompile(`CALL (\w+) (\{.*?\});`)

// callsOnOrder makes the calls that the newest message lists, one in each step, and then tells the last result.
func callsOnOrder(r modeltest.Request) modeltest.Response {
	order, made := "", 0
	for _, m := range r.Messages {
		switch {
		case m.Role == model.RoleUser || m.Role == model.RoleTool && strings.Contains(m.Content, "] [Countersign]"):
			order, made = m.Content, 0
		case m.Role == model.RoleTool:
			made++
		}
	}
	calls := orderedCall.FindAllStringSubmatch(order, -1)
	if made >= len(calls) || strings.Contains(order, "[Countersign]") {
		return modeltest.Say("Finished.")
	}
	return modeltest.CallTool(calls[made][1], json.RawMessage(calls[made][2]))
}

func callTo(tool string, pairs ...string) string {
	args := map[string]string{}
	for pair := range slices.Chunk(pairs, 2) {
		args[pair[0]] = pair[1]
	}
	encoded, _ := json.Marshal(args) // strings always encode
	return fmt.Sprintf("CALL %s %s; ", tool, encoded)
}

func (in *instance) postTo(path string) string {
	return callTo("http_request", "method", http.MethodPost, "url", in.target.URL+path)
}

// work gives an agent a task, and returns the last thing that its model was told.
func (in *instance) work(agent string, calls ...string) string {
	in.t.Helper()
	asked := len(in.model.Requests())
	in.cli("task", "add", agent, "--title", "job", strings.Join(calls, ""))
	waitFor(in.t, "the model to be asked", func() bool { return len(in.model.Requests()) > asked+len(calls) })
	in.settle()
	requests := in.model.Requests()
	return requests[len(requests)-1].Last().Content
}

func (in *instance) moveAgent(from, to string) {
	in.t.Helper()
	require.NoError(in.t, os.Rename(in.path("agents/"+from), in.path("agents/"+to)))
}

func (in *instance) waitForNotice(text string) string {
	in.t.Helper()
	waitFor(in.t, "alice to be told: "+text, func() bool { return len(in.alice.toldOf(text)) > 0 })
	return in.alice.toldOf(text)[0].Text
}

func (in *instance) pendingProposals() []proposal {
	return cliJSON[[]proposal](in, "approvals", "list")
}

func (in *instance) approveAll(flags ...string) {
	for _, p := range in.pendingProposals() {
		in.cli(append([]string{"approvals", "approve", p.ID}, flags...)...)
		waitFor(in.t, p.ID+" to be done", func() bool { return in.proposal(p.ID).State == "done" })
	}
	in.settle()
}

// withWorker adds an agent that can be given everything that an agent can have.
func (in *instance) withWorker(id string) option {
	return withAgent(id, "tools = ['files', 'web', 'memory', 'tasks', 'shell']", fmt.Sprintf("allow_hosts = [%q]", in.target.host()))
}

// startWithVeteran starts an instance whose agent qa has a secret, a grant, a script, a memory, a
// marked file, a schedule, a chat with alice and a pending call.
func startWithVeteran(t *testing.T) *instance {
	in := newInstance(t)
	in.configure(in.withWorker("qa"))
	in.model.Respond(callsOnOrder)
	in.setSecret("deploy", "a-value-of-some-length", "--agent", "qa", "--host", in.target.host())
	in.start()
	in.work("qa", in.postTo("/granted"))
	in.approveAll("--always")
	in.work("qa", callTo("script_propose", "name", "tidy", "content", "echo tidy"))
	in.approveAll()
	in.work("qa", callTo("memory_save", "key", "door", "text", "The door is green."))
	in.work("qa", callTo("web_fetch", "url", in.target.URL+"/page"), callTo("file_write", "path", "notes.md", "content", "from a page"))
	in.work("qa", callTo("http_request", "method", http.MethodPut, "url", in.target.URL+"/pending"))
	in.cli("task", "add", "qa", "--title", "weekly", "--schedule", "0 3 1 1 *", "look around")
	alice := in.alice.telegram()
	alice.say("/agent qa")
	alice.say("the password is swordfish")
	alice.waitForText("Finished.")
	in.settle()
	return in
}

// holdings lists, by kind, the agents to which the CLI ascribes anything.
func (in *instance) holdings() map[string][]string {
	type row struct {
		Agent, Assignee, Kind string
		Agents                []string
	}
	found := map[string][]string{}
	for _, kind := range []string{"grants", "scripts", "memory", "approvals", "secret", "task"} {
		for _, r := range cliJSON[[]row](in, kind, "list") {
			if kind != "task" || r.Kind == "recurring" {
				found[kind] = append(found[kind], r.Agent+r.Assignee+strings.Join(r.Agents, ","))
			}
		}
	}
	return found
}

func allHeldBy(id string) map[string][]string {
	return map[string][]string{"grants": {id}, "scripts": {id}, "memory": {id}, "approvals": {id}, "secret": {id}, "task": {id}}
}

func (in *instance) readsAsForeign(agent, path string) bool {
	return strings.Contains(in.work(agent, callTo("file_read", "path", path)), "<untrusted-")
}

func (in *instance) callsOf(path string) int {
	return len(slices.DeleteFunc(in.target.calls(), func(c call) bool { return c.Path != path }))
}

func (in *instance) lastRequestAfter(text string) string {
	asked := len(in.model.Requests())
	in.alice.telegram().say(text)
	waitFor(in.t, "the model to be asked", func() bool { return len(in.model.Requests()) > asked })
	in.settle()
	return string(in.model.Requests()[asked].Body)
}

func TestARenamedAgentKeepsAllThatIsKnownOfIt(t *testing.T) {
	for name, rename := range map[string]func(*instance){
		"while the service runs": func(in *instance) { in.reloads(func() { in.moveAgent("qa", "quality") }) },
		"and the service is killed at once": func(in *instance) {
			in.moveAgent("qa", "quality")
			in.crash()
		},
		"and the CLI is the first to notice": func(in *instance) {
			in.stop()
			in.moveAgent("qa", "quality")
			assert.Equal(in.t, allHeldBy("quality"), in.holdings())
			in.start()
		},
	} {
		t.Run(name, func(t *testing.T) {
			in := startWithVeteran(t)
			in.cli("pause", "qa")
			rename(in)

			require.Equal(t, allHeldBy("quality"), in.holdings())
			assert.Regexp(t, `quality +paused`, in.cli("agent", "list"))
			assert.Contains(t, in.cliError("task", "add", "qa", "hello"), "it is now called quality")
			in.waitForNotice("qa is now called quality")
			assert.Len(t, in.audited("agent.renamed"), 1)
			assert.NotZero(t, cliJSON[struct{ Record struct{ Runs int } }](in, "agent", "show", "quality").Record.Runs)

			in.cli("resume", "quality")
			in.approveAll()
			assert.Equal(t, 1, in.callsOf("/pending"))
			assert.True(t, in.readsAsForeign("quality", "notes.md"))
			assert.Contains(t, in.lastRequestAfter("what was it?"), "swordfish")
			assert.NoDirExists(t, in.path("agents/qa"))
		})
	}
}

// mayKeepAnID are the columns that hold what was said or happened, in the words of its time.
var mayKeepAnID = []string{
	"audit.actor", "audit.subject", "audit.detail", "messages.body", "outbox.body", "cards.text", "findings.summary",
	"identities.former", "settings_in_force.outline",
}

func TestARenameMissesNoStoredID(t *testing.T) {
	in := startWithVeteran(t)
	in.writeFile("tasks/both.md", "---\nassignee: ops, @new:qa\nschedule: 0 3 1 1 *\n---\nLook around.\n")
	in.work("qa", callTo("task_update", "comment", "on it"), callTo("ask_agent", "agent", "ops", "question", "why?"))
	waitFor(t, "the task file", func() bool { return strings.Contains(in.cli("task", "list"), "both") })
	in.cli("pause", "qa")
	in.alice.telegram().say("one more thing")
	in.alice.telegram().waitForText("paused")
	in.stop()
	in.moveAgent("qa", "quality")
	in.cli("agent", "list")

	db, err := sql.Open("sqlite", in.path("countersign.db"))
	require.NoError(t, err)
	defer db.Close()
	rows, err := db.Query(`SELECT t.name, c.name FROM pragma_table_list t, pragma_table_info(t.name) c WHERE t.type = 'table' AND c.type = 'TEXT'`)
	require.NoError(t, err)
	defer rows.Close()
	oldID, searched := regexp.MustCompile(`(^|[^\w-])qa([^\w-]|$)`), 0
	for rows.Next() {
		var table, column, values string
		require.NoError(t, rows.Scan(&table, &column))
		require.NoError(t, db.QueryRow(fmt.Sprintf(`SELECT coalesce(group_concat(%q, char(10)), '') FROM %q`, column, table)).Scan(&values))
		if searched++; !slices.Contains(mayKeepAnID, table+"."+column) {
			assert.NotRegexp(t, oldID, values, "%s.%s: name a column that holds an agent's id `agent`, or implement module.Renamer; the core uses identity.otherPlaces", table, column)
		}
	}
	require.NoError(t, rows.Err())
	assert.Greater(t, searched, 100)
}

func TestANamesakeInheritsNothingAndTheEarlierAgentCanComeBack(t *testing.T) {
	in := startWithVeteran(t)
	// All between two looks of the service.
	settings := in.readFile("agents/qa/agent.toml")
	in.reloads(func() {
		require.NoError(t, os.Rename(in.path("agents/qa"), in.path("kept")))
		in.writeFile("agents/qa/agent.toml", settings)
	})

	require.Equal(t, allHeldBy("qa.old1"), in.holdings())
	in.waitForNotice("qa is a new agent")
	in.alice.telegram().say("/agent qa")
	request := in.lastRequestAfter("what about the door?")
	for _, inherited := range []string{"swordfish", "The door is green", "secret:deploy"} {
		assert.NotContains(t, request, inherited)
	}
	in.work("qa", in.postTo("/granted"))
	assert.Equal(t, 1, in.callsOf("/granted"), "the call needs a card again")
	in.cli("approvals", "reject", in.pendingProposals()[slices.IndexFunc(in.pendingProposals(), func(p proposal) bool { return p.Agent == "qa" })].ID)
	in.settle()

	in.reloads(func() {
		require.NoError(t, os.RemoveAll(in.path("agents/qa")))
		require.NoError(t, os.Rename(in.path("kept"), in.path("agents/qa")))
	})
	assert.Equal(t, allHeldBy("qa"), in.holdings())
	in.waitForNotice("qa is back")
	assert.True(t, in.readsAsForeign("qa", "notes.md"))
}

func TestAFolderThatWasDeletedAndMadeAnewCanAdoptTheEarlierAgent(t *testing.T) {
	in := startWithVeteran(t)
	in.stop()
	require.NoError(t, os.RemoveAll(in.path("agents/qa")))
	in.configure(in.withWorker("qa"))
	in.start()
	require.Equal(t, allHeldBy("qa.old1"), in.holdings())
	in.work("qa", callTo("web_fetch", "url", in.target.URL+"/page"), callTo("file_write", "path", "later.md", "content", "from a page"))

	assert.Contains(t, in.cliError("agent", "adopt", "qa", "ops"), "qa.old1")
	in.cli("agent", "adopt", "qa", "qa.old1")
	assert.Equal(t, allHeldBy("qa"), in.holdings())
	assert.True(t, in.readsAsForeign("qa", "later.md"))
}

func TestACopyOfAnAgentGainsNoRightsAndKeepsTheMarks(t *testing.T) {
	in := startWithVeteran(t)
	// It comes first in the folder, so that order decides nothing.
	in.reloads(func() { require.NoError(t, os.CopyFS(in.path("agents/copy"), os.DirFS(in.path("agents/qa")))) })
	assert.True(t, in.readsAsForeign("copy", "notes.md"))
	assert.Equal(t, allHeldBy("qa"), in.holdings())
	in.waitForNotice("copy is a copy of qa")
}

func TestTwoAgentsSwapNamesInTheMiddleOfARun(t *testing.T) {
	in := newInstance(t)
	in.configure(in.withWorker("blue"), in.withWorker("green"))
	asked, answer := make(chan struct{}, 1), make(chan struct{})
	in.model.Respond(func(r modeltest.Request) modeltest.Response {
		if strings.Contains(r.Last().Content, targetAnswer) && !strings.Contains(r.Last().Content, "[Countersign]") {
			asked <- struct{}{}
			<-answer
		}
		return callsOnOrder(r)
	})
	in.start()
	// The same call by both, so that their digests swap too.
	in.work("blue", in.postTo("/same"))
	in.work("green", in.postTo("/same"))
	in.cli("task", "add", "blue", callTo("web_fetch", "url", in.target.URL+"/page")+callTo("file_write", "path", "notes.md", "content", "from a page"))
	<-asked
	in.moveAgent("blue", "aside")
	in.moveAgent("green", "blue")
	in.moveAgent("aside", "green")
	// The other settings do not wait for that step.
	in.reloads(func() { in.writeFile("agents/ops/Soul.md", "Be brief.") })
	assert.Empty(t, in.audited("agent.renamed"))
	close(answer)

	waitFor(t, "the task", func() bool { return in.task("t3").Status == "done" })
	assert.Equal(t, "green", in.task("t3").Assignee)
	assert.NoFileExists(t, in.path("agents/blue/workspace/notes.md"))
	assert.True(t, in.readsAsForeign("green", "notes.md"))
	assert.Equal(t, []string{"green", "blue"}, []string{in.proposal("p1").Agent, in.proposal("p2").Agent})
	in.approveAll()
	assert.Equal(t, 2, in.callsOf("/same"))
}

func TestSettingsAndTaskFilesThatNameTheOldIDSayWhatToWrite(t *testing.T) {
	in := newInstance(t)
	in.writeFile("tasks/weekly.md", "---\nassignee: ops\nschedule: 0 3 1 1 *\n---\nLook around.\n")
	in.start()
	alice := in.alice.telegram()
	in.moveAgent("ops", "operations")
	in.waitForNotice("After renaming a folder, write its new name here")
	assert.Contains(t, in.waitForNotice("weekly.md"), "it is now called operations")
	assert.Equal(t, "operations", in.task("weekly").Assignee)
	alice.say("are you there?")
	alice.waitForText("Re: are you there?")
	assert.NoDirExists(t, in.path("agents/ops"))
}

func TestCardsAboutAnAgentFollowItAndPassOverANamesake(t *testing.T) {
	in := start(t, withAgent("ops", "tools = ['agents']"), withAgent("qa"), withAgent("web"))
	in.model.Respond(callsOnOrder)
	for _, id := range []string{"qa", "web"} {
		in.work("ops", callTo("agent_edit", "id", id, "file", "Soul.md", "content", "Be like "+id))
	}
	var probes []string
	for n := range 5 {
		probes = append(probes, callTo("file_read", "path", fmt.Sprint("../", n)))
	}
	in.work("qa", probes...)
	in.reloads(func() {
		in.moveAgent("qa", "quality")
		require.NoError(t, os.RemoveAll(in.path("agents/web")))
		in.writeFile("agents/qa/agent.toml", "")
		in.writeFile("agents/web/agent.toml", "")
	})
	in.cli("approvals", "approve", "p2")
	waitFor(t, "p2 to fail", func() bool { return in.proposal("p2").State == "failed" })
	in.approveAll()
	assert.Equal(t, "Be like qa", in.readFile("agents/quality/Soul.md"))
	assert.NoFileExists(t, in.path("agents/qa/Soul.md"))
	assert.NoFileExists(t, in.path("agents/web/Soul.md"))
	assert.Regexp(t, `qa +active.*\nquality +quarantined`, in.cli("agent", "list"))

	in.reloads(func() { in.moveAgent("quality", "harmless") })
	assert.Regexp(t, `harmless +quarantined`, in.cli("agent", "list"))
}
