package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRemovingAPersonEndsWhatRestsOnTheirWord(t *testing.T) {
	restart, ran := withRestart(t, "true")
	in := start(t, restart)
	bob, alice := in.bob.telegram(), in.alice.telegram()
	bob.say("/schedule ops @daily report the salaries")
	bob.waitForText("is scheduled")
	in.cli("pause")
	bob.say("/delegate ops something that waits")
	bob.waitForText("Work is paused")
	in.carol.telegram().say("/run restart service=nginx")
	bob.press(bob.waitForCard(), "Always allow")
	waitFor(t, "the approval", func() bool { return in.proposal("p1").State == "approved" })
	bob.say("/run restart service=db")
	bob.waitForText("waits for approval")

	said := in.cli("people", "rm", "bob")
	for _, line := range []string{
		"Schedules paused: t1.", "Tasks canceled: t2.", "Calls withdrawn: p2.", "Approvals void, and asked for again: p1.", "Grants revoked: g1.",
	} {
		assert.Contains(t, said, line)
	}
	require.Contains(t, said, "t1")
	in.alice.waitToBeTold("Schedules paused: t1.")
	in.cli("resume")
	card := alice.waitForText("The approval by bob no longer counts, as")
	assert.Empty(t, ran())
	alice.press(card, "Approve")
	waitFor(t, "the call", func() bool { return in.proposal("p1").State == "done" })
	assert.Equal(t, []string{"nginx"}, ran())
}

const onlyBob = "\n[[rules]]\ntool = \"http_request\"\napprovers = [\"bob\"]\n"

func TestRemovingTheOnlyApproverOfARuleIsToldAndFailsDoctor(t *testing.T) {
	in := newInstance(t)
	in.writeFile("countersign.toml", in.readFile("countersign.toml")+onlyBob)
	in.start()
	const problem = "Calls of http_request cannot be approved"
	require.Contains(t, in.cli("people", "rm", "bob"), problem)
	in.alice.waitToBeTold(problem)
	doctor := in.launch("doctor")
	assert.Equal(t, 1, doctor.exitCode())
	assert.Regexp(t, "approvers:rule +fail +"+problem, doctor.stdout.String())
}

func TestWhoIsDeletedFromTheFileIsOutEvenIfThatMakesItInvalid(t *testing.T) {
	in := newInstance(t)
	valid := in.readFile("countersign.toml") + onlyBob
	in.writeFile("countersign.toml", valid)
	in.start()
	before, rest, _ := strings.Cut(valid, "[people.bob]")
	_, after, _ := strings.Cut(rest, "\n\n")
	in.writeFile("countersign.toml", before+after)
	in.alice.waitToBeTold("The changed settings are invalid")
	assert.NotContains(t, in.cli("people", "list"), "bob")
	in.alice.waitToBeTold("Calls of http_request cannot be approved")

	in.writeFile("countersign.toml", valid)
	in.alice.waitToBeTold("valid again")
	assert.Contains(t, in.cli("people", "list"), "bob")
}

func TestAPersonsOwnCallStaysPausedWhenOneAgentIsResumed(t *testing.T) {
	restart, ran := withRestart(t, "true")
	in := start(t, restart, withAgent("research"), withConfig("policy", set("runbook_restart", "auto")))
	carol := in.carol.telegram()
	in.cli("pause")
	carol.say("/run restart service=nginx")
	carol.waitForText("Work is paused")
	in.cli("resume", "research")
	carol.say("/delegate research look around")
	carol.waitForText("Re: ")
	assert.Empty(t, ran())
	assert.Equal(t, "approved", in.proposal("p1").State)
	in.cli("resume")
	carol.waitForText("✅ Done")
}
