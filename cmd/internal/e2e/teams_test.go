package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const teamSettings = `
[groups.platform]
members = ["alice", "bob", "erin"]

[groups.db]
members = ["carol", "dave"]

[runbooks.restart]
command = ["echo", "restarted checkout"]
people = ["group:platform"]

[runbooks.vacuum]
command = ["echo", "vacuumed {table}"]
params.table = { one_of = ["orders", "users"] }
people = ["group:db", "group:platform"]

[[rules]]
tool = "runbook_restart"
not_requester = true

[[rules]]
tool = "runbook_vacuum"
approvers = ["group:db"]
not_requester = true
`

// startTeam starts an instance with the approvers alice and bob, and the members carol, dave and erin.
func startTeam(t *testing.T) (in *instance, dave, erin *person) {
	in = newInstance(t)
	dave, erin = in.addPerson("dave", "1004"), in.addPerson("erin", "1005")
	in.configure(dave.listedAs("member"), erin.listedAs("member"), withConfig("delivery", `notify = ["group:platform"]`))
	in.writeFile("countersign.toml", in.readFile("countersign.toml")+teamSettings)
	in.start()
	return in, dave, erin
}

func TestAPlatformTeamOfFive(t *testing.T) {
	in, dave, _ := startTeam(t)
	alice, carol := in.alice.telegram(), in.carol.rocketchat()

	carol.say("!run")
	assert.NotContains(t, carol.waitForText("run vacuum").Text, "restart")
	carol.say("!run restart")
	carol.waitForText("You may not run restart")
	carol.say("!pause")
	carol.waitForText("an approver can pause")
	carol.say("!help")
	assert.NotContains(t, carol.waitForText("approve CODE").Text, "!revoke")

	alice.say("/run restart")
	assert.Equal(t, []string{"Reject", "Details"}, alice.waitForText("someone else has to approve it").Buttons)
	assert.Contains(t, in.cliError("approvals", "approve", "p1", "--as", "alice"), "you asked for p1")
	assert.Contains(t, in.cliError("approvals", "approve", "p1"), "a named approver")
	assert.Contains(t, in.cliError("approvals", "approve", "p1", "--as", "carol"), "only an approver")
	page := in.visitor("alice")
	assert.NotContains(t, page.get("/").body, `value="approve"`)
	assert.Contains(t, in.visitor("bob").get("/").body, `value="approve"`)
	page.submit("/proposals/p1", "verdict=approve")
	assert.Equal(t, "pending", in.proposal("p1").State)
	in.bob.telegram().press(in.bob.telegram().waitForCard(), "Approve")
	waitFor(t, "the restart", func() bool { return in.proposal("p1").State == "done" })
	assert.Empty(t, in.carol.toldOf("restarted checkout"))

	carol.say("!run vacuum table=orders")
	card := dave.rocketchat().waitForCard()
	assert.Contains(t, card.Text, "carol asked for this")
	in.settle()
	in.crash()
	page = in.visitor("alice")
	assert.Contains(t, in.cli("approvals", "show", "p2"), "Only group:db")
	assert.NotContains(t, page.get("/").body, `value="approve"`)
	dave.rocketchat().press(card, "Details")
	assert.Contains(t, dave.rocketchat().waitForText("Digest").Text, "Only group:db")
	dave.rocketchat().press(card, "Approve")
	carol.waitForText("Approved and done")

	alice.say("/run vacuum table=users")
	in.carol.telegram().press(in.carol.telegram().waitForCard(), "Approve")
	waitFor(t, "the vacuum", func() bool { return in.proposal("p3").State == "done" })
	dave.telegram().say("/output p3")
	assert.Contains(t, string(dave.telegram().waitForFile().Data), "vacuumed users")
	assert.Empty(t, in.bob.toldOf("vacuum"))

	assert.Contains(t, page.get("/system").body, "carol, dave")
	assert.Regexp(t, `erin +member .* platform`, in.cli("people", "list"))
	assert.Contains(t, in.cliError("admin", "url", "carol"), "approver")
	assert.NotContains(t, in.cli("doctor"), "approvers:rule")
}

func TestWhoLeavesAGroupLosesItsCardsAtOnce(t *testing.T) {
	in, dave, erin := startTeam(t)
	in.alice.telegram().say("/run vacuum table=orders")
	card := dave.telegram().waitForCard()

	valid := strings.Replace(in.readFile("countersign.toml"), `["carol", "dave"]`, `["carol", "erin"]`, 1)
	in.writeFile("countersign.toml", strings.Replace(valid, `"carol", "erin"`, `"carol", "erni"`, 1))
	erin.waitToBeTold(`unknown person "erni"`)
	waitFor(t, "his card to be void", func() bool { return len(dave.telegram().reread(card).Buttons) == 0 })
	assert.Contains(t, in.cliError("approvals", "approve", "p1", "--as", "dave"), "only group:db")

	in.writeFile("countersign.toml", valid)
	erin.telegram().waitForCard()
	require.Contains(t, in.cli("people", "rm", "carol"), "Groups that they have left: db.")
	assert.Contains(t, in.readFile("countersign.toml"), `members = ["erin"]`)

	const problem = "Calls of runbook_vacuum cannot be approved: the rule in countersign.toml names group:db, but there is no such person."
	assert.Contains(t, in.cli("people", "rm", "erin"), problem)
	doctor := in.launch("doctor")
	assert.Equal(t, 1, doctor.exitCode())
	assert.Contains(t, strings.Join(strings.Fields(doctor.stdout.String()), " "), problem)
	in.cli("approvals", "reject", "p1")
}
