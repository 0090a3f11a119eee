package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/model/modeltest"
)

// waitForTask goes by the list, as the message that makes the task may still be on its way.
func (in *instance) waitForTask(id, status string) {
	in.t.Helper()
	waitFor(in.t, "task "+id+" to be "+status, func() bool {
		return slices.ContainsFunc(cliJSON[[]task](in, "task", "list", "--all", "--limit", "0"), func(t task) bool { return t.ID == id && t.Status == status })
	})
}

func TestATaskFileRunsAndAWrongOneIsReportedOnce(t *testing.T) {
	in := start(t)
	in.model.Respond(modeltest.Sequence(modeltest.Say("Two are open."), modeltest.Say("None is open.")))
	room := in.carol.inRocketchat(in.rc.Room())
	const report = "---\nassignee: ops\nreport_to: rocketchat:#ops\n---\nList what is open.\n"

	in.writeFile("tasks/wrong.md", "---\ntitle: Wrong\nassignee: opz\n---\nNever run this.\n")
	in.writeFile("tasks/first.md", report)
	room.waitForText("Two are open.")
	waitFor(t, "the report of the wrong file", func() bool { return len(in.alice.toldOf("wrong.md:3")) > 0 })
	assert.Contains(t, in.alice.toldOf("wrong.md:3")[0].Text, `did you mean "ops"`)
	in.settle()

	in.crash()
	// Its result shows that the folder has been read again.
	in.writeFile("tasks/second.md", report)
	room.waitForText("None is open.")
	in.settle()

	assert.Len(t, room.posts(), 2)
	assert.Len(t, in.alice.toldOf("wrong.md"), 1)
	assert.Equal(t, "done", in.task("first").Status)
	require.Len(t, in.model.Requests(), 2)
	assert.True(t, in.model.Requests()[0].Contains("List what is open."))
}

func TestAFanOutReturnsItsResultsTogetherAcrossACrash(t *testing.T) {
	in := newInstance(t, withAgent("research"))
	const researcher = "You dig through the archive."
	in.writeFile("agents/research/Identity.md", researcher)
	in.model.Respond(func(r modeltest.Request) modeltest.Response {
		if r.Contains(researcher) {
			<-r.Gone
		}
		return modeltest.Say("The disk is full.")
	})
	in.start()
	room := in.carol.inRocketchat(in.rc.Room())

	room.say("!delegate ops,research why is the build slow")
	room.waitForText("t1")
	in.waitForTask("t2", "done")
	waitFor(t, "both agents to have asked, and nothing to be on its way", func() bool {
		return len(in.model.Requests()) == 2 && in.status().Deliveries.Pending == 0
	})
	in.kill()
	in.model.Respond(modeltest.Sequence(modeltest.Say("The cache is cold.")))
	in.start()
	results := room.waitForText("The cache is cold.")
	in.settle()

	assert.Regexp(t, `(?s)ops.*The disk is full\..*research.*The cache is cold\.`, results.Text)
	assert.Len(t, room.posts(), 2, "the acknowledgement and the results")
	assert.Len(t, in.model.Requests(), 3, "one call for each part, and the one that was cut")
	assert.Equal(t, "done", in.task("t1").Status)
}

func TestAPersonsTaskIsDoneByItsButtonAfterANudge(t *testing.T) {
	in := start(t, withConfig("nudges", set("human", "2s")), func(s *setup) { s.tables["people.carol"] = set("telegram", "1003") })
	direct := in.carol.telegram()

	id := strings.TrimSpace(in.cli("task", "add", "@carol", "sign the contract", "--as", "alice"))
	card := direct.waitForCard()
	assert.Contains(t, card.Text, "sign the contract")
	nudge := direct.waitForText("for a person")
	assert.Contains(t, nudge.Text, id)
	assert.Contains(t, strings.Join(nudge.Buttons, " "), "Snooze")

	direct.press(card, "Done")
	in.waitForTask(id, "done")
	in.settle()

	assert.Empty(t, direct.reread(card).Buttons)
	assert.NotEmpty(t, in.alice.toldOf("sign the contract"), "the requester hears of it")
	assert.Empty(t, in.model.Requests())
}

func TestPauseHoldsWorkUntilResume(t *testing.T) {
	in := start(t, withAgent("research"))
	direct := in.carol.telegram()

	in.cli("pause")
	held := strings.TrimSpace(in.cli("task", "add", "ops", "rotate the logs"))
	direct.say("hello")
	waitFor(t, "the message to be stored", func() bool { return in.tg.Unconfirmed() == 0 })
	// A later task that ends shows that the service has passed over the held work.
	in.cli("resume", "research")
	in.waitForTask(strings.TrimSpace(in.cli("task", "add", "research", "read the news")), "done")
	in.settle()
	require.Equal(t, "todo", in.task(held).Status)
	require.Len(t, in.model.Requests(), 1)

	in.cli("resume")
	in.waitForTask(held, "done")
	direct.waitForText("Re: hello")
	assert.Len(t, in.model.Requests(), 3)
}
