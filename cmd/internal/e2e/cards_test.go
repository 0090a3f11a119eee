package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/channel"
	"countersign/cmd/internal/app"
	"countersign/engine/model/modeltest"
	"countersign/store"
	"countersign/store/scrub"
)

// startReadingLogs starts an instance whose agent reads logs that print the text, and then makes the call.
func startReadingLogs(t *testing.T, printed, reason, tool string, args map[string]string, more ...option) *instance {
	in := start(t, append(more, withConfig("runbooks.logs", `command = ["echo", "`+printed+`"]`, "read_only = true"))...)
	acting := modeltest.CallTool(tool, args)
	acting.Text = reason
	in.model.Respond(modeltest.Sequence(modeltest.CallTool("runbook_logs", struct{}{}), acting, modeltest.Say("Asked."), modeltest.Say("Done.")))
	in.carol.rocketchat().say("the shop is slow")
	return in
}

func TestACardAndItsDetailsInEveryPlace(t *testing.T) {
	const reason, quote = "The pool is <b>full</b>, see @all.", "fix it by a restart of db7.shop.example now"
	in := startReadingLogs(t, quote, reason, "runbook_restart", map[string]string{"host": "db7.shop.example"},
		withAgent("ops", `tools = ["runbook:logs", "runbook:restart"]`),
		withConfig("runbooks.restart", set("description", "Restart a host"), `command = ["echo", "{host}"]`, `params.host = { pattern = "[a-z0-9.]+" }`))
	cards := in.waitForCards()
	for i, c := range in.approverChats() {
		assert.Equal(t, []string{
			"🔐 Restart a host: db7.shop.example · p1",
			"Asked by carol: the shop is slow",
			"ops says, unchecked: " + reason,
			"Runs: echo db7.shop.example",
			"",
			"⚠️ ops has read outside text: the runbook logs",
			"⚠️ Taken from outside text: db7.shop.example (in the runbook logs)",
		}, strings.Split(cards[i].Text, "\n")[:7], c.name)
		c.press(cards[i], "Details")
		assert.Contains(t, c.waitForText("Details of p1").Text, quote, c.name)
		assert.Equal(t, []string{"Approve", "Reject", "Allow 1 hour", "Details"}, c.reread(cards[i]).Buttons, c.name)
	}

	shown := cliJSON[approvals.Proposal](in, "approvals", "show", "p1")
	assert.Equal(t, approvals.Pending, shown.State)
	assert.Equal(t, reason, shown.AgentReason)
	assert.Equal(t, []approvals.OutsideValue{{Value: "db7.shop.example", Source: "the runbook logs", Quote: quote}}, shown.OutsideValues)
	printed, page := in.cli("approvals", "show", "p1"), in.visitor("alice").get("/").body
	for _, want := range []string{"The pool is ", "Taken from outside text: db7.shop.example", quote} {
		assert.Contains(t, printed, want)
		assert.Contains(t, page, want)
	}
	assert.NotContains(t, page, "<b>full</b>")

	in.approverChats()[0].press(cards[0], "Approve")
	in.carol.rocketchat().waitForText("Done.")
}

func TestTheFullestCardIsOneMessage(t *testing.T) {
	wide := strings.Repeat("𝐚", 300)
	links := "https://a.example/" + wide + " https://b.example/" + wide + " https://c.example/" + wide + " https://d.example/" + wide
	in := startReadingLogs(t, links, wide, "send_message", map[string]string{"to": "@bob", "text": links + strings.Repeat(" &", 2000)},
		withAgent("ops", `tools = ["runbook:logs", "tasks"]`))
	for _, card := range in.waitForCards() {
		assert.True(t, strings.HasPrefix(card.Text, "🔐 Send a message to @bob · p1"), card.Text)
		assert.Contains(t, card.Text, "Details has 1 more such value.")
	}
}

func TestAProposalOfFormat1GetsTodaysCard(t *testing.T) {
	in := newInstance(t)
	in.unpackFixture(1)
	in.holdsFixture()
	in.start()
	alice := in.alice.rocketchat()
	alice.say("!details p1")
	assert.Contains(t, alice.waitForText("Details of p1").Text, `content: "approved"`)

	in.cli("approvals", "reject", "p1")
	db, err := store.Open(t.Context(), in.path("countersign.db"), scrub.New(), app.Schemas(nil)...)
	require.NoError(t, err)
	defer db.Close()
	// The fixture's posts were made on another server, so the card is read where it is stored.
	card, err := store.One(db, func(text *channel.Text) []any { return []any{store.JSON(text)} }, `SELECT text FROM cards WHERE subject = 'p1'`)
	require.NoError(t, err)
	assert.True(t, strings.HasPrefix(card.String(), "Write notes.md (8 bytes) · ❌ Rejected · p1\n"), card.String())
	assert.Equal(t, 1, strings.Count(card.String(), "approved"), card.String())
}
