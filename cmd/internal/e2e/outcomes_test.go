package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/model/modeltest"
)

// lastToldToModel returns the newest message of the newest request.
func (in *instance) lastToldToModel() string {
	requests := in.model.Requests()
	messages := requests[len(requests)-1].Messages
	return messages[len(messages)-1].Content
}

func TestAnApprovedRequestThatIsRefusedGetsNoGreenTick(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "the pool is exhausted", http.StatusServiceUnavailable)
	}))
	t.Cleanup(server.Close)
	in := start(t, withAgent("web", fmt.Sprintf("allow_hosts = [%q]", server.Listener.Addr())))
	in.model.Respond(modeltest.Sequence(
		modeltest.CallTool("http_request", map[string]string{"method": "POST", "url": server.URL}), modeltest.Say(saysWaiting), modeltest.Say("It is over.")))
	carol, alice := in.carol.telegram(), in.alice.telegram()
	carol.say("/delegate web release it")
	card := alice.waitForCard()
	alice.press(card, "Approve")
	carol.waitForText("It is over.")

	const verdict = "the server answered 503 Service Unavailable"
	require.Equal(t, "failed", in.proposal("p1").State)
	assert.NotContains(t, alice.waitForText("it failed: "+verdict).Text, "✅")
	assert.Contains(t, carol.waitForText("An action failed").Text, "the pool is exhausted")
	assert.Contains(t, in.visitor().get("/proposals/p1").body, verdict)
	assert.Contains(t, in.cli("audit", "list", "--json"), verdict)
	assert.Empty(t, in.audited("proposal.done"))
}

func TestAFailedRunbookKeepsTheStartAndTheEndOfItsOutput(t *testing.T) {
	restart, _ := withRestart(t, `seq -f "checking row %g of the table" 5000; echo FATAL: no\ space; exit 3`)
	in := start(t, restart, withAgent("ops", `tools = ["runbook:restart"]`))
	in.model.Respond(modeltest.Sequence(
		modeltest.CallTool("runbook_restart", map[string]string{"service": "db"}), modeltest.Say(saysWaiting), modeltest.Say("It is over.")))
	carol, alice := in.carol.telegram(), in.alice.telegram()
	carol.say("restart the database")
	alice.press(alice.waitForCard(), "Approve")
	carol.waitForText("It is over.")

	told, notice := in.lastToldToModel(), carol.waitForText("An action failed").Text
	for _, text := range []string{told, notice} {
		assert.Contains(t, text, "checking row 1 of")
		require.Contains(t, text, "FATAL: no space")
		assert.NotContains(t, text, "checking row 2500 of")
	}
	ours, _, framed := strings.Cut(told, "<untrusted-")
	assert.True(t, framed)
	assert.Contains(t, ours, "exit status 3")
	assert.NotContains(t, ours, "checking row 1 of")

	assert.Contains(t, notice, "output p1")
	row := regexp.MustCompile(`checking row \d`)
	assert.Len(t, row.FindAllString(in.cli("output", "p1"), -1), 5000)
	assert.Contains(t, in.visitor().get("/proposals/p1").body, "/output/p1")
	assert.Len(t, row.FindAllString(in.visitor().get("/output/p1").body, -1), 5000)
	assert.Contains(t, in.cliError("output", "p9"), "no output is kept")

	carol.say("/run restart service=nginx")
	waitFor(t, "her own call's card", func() bool { return len(alice.cards()) == 1 })
	alice.press(alice.cards()[0], "Approve")
	assert.Regexp(t, `(?s)exit status 3.*checking row 1 of.*FATAL: no space`, carol.waitForText("but it failed").Text)
}

func TestAPersonRecordsWhatBecameOfAnUnknownCall(t *testing.T) {
	restart, _ := withRestart(t, `kill -9 $$`)
	in := start(t, restart, withAgent("ops", `tools = ["runbook:restart"]`), withConfig("policy", set("runbook_restart", "auto")))
	in.model.Respond(modeltest.Sequence(modeltest.CallTool("runbook_restart", map[string]string{"service": "db"}), modeltest.Say("It is over.")))
	carol, alice := in.carol.telegram(), in.alice.telegram()
	carol.say("restart the database")
	carol.waitForText("It is over.")
	for i, service := range []string{"nginx", "db"} {
		carol.say("/run restart service=" + service)
		carol.waitForText(fmt.Sprint("is unknown · p", i+1))
	}
	assert.Equal(t, 3, strings.Count(in.cli("doctor"), "took effect is unknown"))

	in.cli("approvals", "dismiss", "p1", "--as", "alice", "nginx did restart")
	assert.Contains(t, in.cli("approvals", "show", "p1"), "checked by alice: nginx did restart")
	assert.Contains(t, in.cliError("approvals", "dismiss", "p1"), "already checked by alice")
	carol.say("/dismiss r1")
	carol.waitForText("Only an approver")
	in.alice.waitToBeTold("dismiss r1")
	alice.say("/dismiss r1 the database is up")
	alice.waitForText("Recorded that r1 was checked")
	assert.Contains(t, in.cli("runs", "show", "r1"), "the database is up")
	page := in.visitor("bob")
	assert.Contains(t, page.get("/").body, "/actions/p2")
	page.submit("/actions/p2", "finding=it+never+started")

	assert.NotContains(t, page.get("/").body, "Failed and unknown actions")
	assert.NotContains(t, in.cli("doctor"), "took effect is unknown")
	assert.Len(t, in.audited("proposal.dismissed"), 2)
	assert.Equal(t, "unknown", in.proposal("p2").State)
}
