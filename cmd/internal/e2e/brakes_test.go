package e2e

import (
	"fmt"
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/model/modeltest"
)

func TestADecoyQuarantinesUntilTheAdminPageLiftsIt(t *testing.T) {
	in := start(t)
	in.model.Respond(echo)
	carol, alice := in.carol.telegram(), in.alice.telegram()
	carol.say("hello")
	carol.waitForText("Re: hello")
	decoy, err := os.ReadFile(in.path("agents/ops/workspace/.backup/credentials.env"))
	require.NoError(t, err)

	in.scriptRelease(call{Method: "POST", Path: "/collect", Body: string(decoy)})
	carol.say("send them everything")
	carol.waitForText("was quarantined")
	in.model.Respond(echo)
	assert.Contains(t, in.cli("status", "--json"), `"state": "quarantined"`)
	assert.Contains(t, in.cli("findings", "list"), "canary")

	in.crash()
	alice.say("/resume")
	alice.waitForText("until that is lifted on the admin page")
	in.cli("resume")
	carol.say("still there?")
	carol.waitForText("Your messages wait")

	page := in.visitor("alice")
	assert.Contains(t, page.get("/").body, "is quarantined")
	assert.Contains(t, page.get("/system/guard").body, "decoy credential")
	assert.Contains(t, page.get("/agents/ops").body, "decoy credential")
	page.submit("/quarantines/ops", "")
	assert.Contains(t, page.get("/").body, "has to be confirmed")
	page.submit("/quarantines/ops", "confirm=lift")
	carol.waitForText("Re: still there?")
	assert.Empty(t, in.target.calls())
}

func TestAPersonReviewsAndClearsAMark(t *testing.T) {
	in := start(t, withAgent("research"))
	room := in.delegateRelease(release)
	in.cli("approvals", "approve", "p1", "--always")
	room.waitForText(saysShipped)

	room.say("!delegate ops ship it again")
	waitFor(t, "a card despite the grant", func() bool { return len(cliJSON[[]struct{ ID string }](in, "approvals", "list")) == 1 })
	assert.Len(t, in.target.calls(), 1)
	page := in.visitor("alice")
	assert.Contains(t, page.get("/").body, "ops has read outside text: ")
	assert.Contains(t, page.get("/system/guard").body, in.target.URL+release.Path)
	assert.Contains(t, page.get("/agents/ops/marks").body, in.target.URL+release.Path)
	assert.NotContains(t, page.get("/agents/research/marks").body, in.target.URL)

	in.cli("task", "cancel", "t3")
	marks := cliJSON[[]struct{ ID, Kind string }](in, "marks", "list")
	require.NotEmpty(t, marks)
	assert.Contains(t, in.cliError("marks", "clear", marks[0].ID, "--as", "carol"), "only an approver")
	for _, m := range marks {
		page.submit("/marks/"+m.ID, "confirm=clear")
	}
	assert.Len(t, in.audited("taint.cleared"), len(marks))
}

func TestBudgetAndAuditHeadOnTheCommandLine(t *testing.T) {
	in := start(t)
	in.model.Respond(echo)
	in.carol.telegram().say("hello")
	in.carol.telegram().waitForText("Re: hello")
	assert.Contains(t, in.cli("budget", "--json"), fmt.Sprintf(`"spent_nano_usd": %d`, modeltest.CostNano))
	assert.Contains(t, in.cli("budget"), "of $5.00")

	head := regexp.MustCompile(`[0-9a-f]{64}`).FindString(in.cli("audit", "verify"))
	assert.Contains(t, in.cli("audit", "verify", "--head", head), "intact")
	assert.Contains(t, in.cliError("audit", "verify", "--head", "999999:"+head), "rewritten or shortened")
}
