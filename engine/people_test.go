package engine_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"countersign/approvals"
	"countersign/engine/agent"
	. "countersign/engine/internal/enginetest"
	"countersign/taskboard"
)

func TestTaskForAPerson(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Alice, Room, "/delegate @bob sign it")
		assert.Contains(t, w.Say(Carol, DM(Carol), "/done t1"), "Only an approver")
		w.Press(Bob, w.OnlyCard(DM(Bob), "Done"), "Done")
		assert.Contains(t, w.Transcript(Room), "Done by bob")

		w.Say(Alice, Room, "/delegate @human water the plants")
		w.OnlyCard(DM(Bob), "Done")
		assert.Contains(t, w.Say(Carol, DM(Carol), "/cancel t2"), "Only an approver")
		w.Say(Carol, DM(Carol), "/done t2 watered")
		assert.Contains(t, w.Transcript(Room), "Done by carol. watered")

		w.Say(Alice, Room, "/delegate @carol file the report")
		w.Say(Carol, DM(Carol), "/cancel t3")
		assert.Contains(t, w.Transcript(Room), "Canceled by carol", "whoever waits for it must learn that nothing will come")
		w.ExpectNoButtons()
		assert.Empty(t, w.Requests())
	})
}

func TestAcceptAndSendBack(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.LoadTaskFiles("draft", TaskFile("write", "acceptance: short"), "publish", TaskFile("print", "blocked_by: draft"))
		assert.Contains(t, w.Say(Carol, Room, "/accept draft"), "Only an approver")
		w.Press(Alice, w.OnlyCard(DM(Alice), "Send back"), "Send back")
		w.Say(Alice, Room, "/sendback draft fewer words")
		assert.Equal(t, 1, w.TimesTold("fewer words"))
		w.ExpectStatus(taskboard.InReview, "draft")
		w.ExpectStatus(taskboard.Blocked, "publish")
		other := w.OnlyCard(DM(Bob), "Accept")
		w.Press(Alice, w.OnlyCard(DM(Alice), "Accept"), "Accept")
		assert.Contains(t, w.Press(Bob, other, "Send back"), "not in review")
		w.ExpectStatus(taskboard.Done, "draft", "publish")
		w.ExpectNoButtons()
	})
}

func TestSecondPressOfDoneIsNoAcceptance(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.LoadTaskFiles("chore", TaskFile("sweep", "assignee: @bob", "acceptance: clean"))
		card := w.OnlyCard(DM(Bob), "Done")
		w.Press(Bob, card, "Done")
		w.Press(Bob, card, "Done")
		w.ExpectStatus(taskboard.InReview, "chore")
		w.Press(Alice, w.OnlyCard(DM(Alice), "Accept"), "Accept")
		w.ExpectStatus(taskboard.Done, "chore")
	})
}

func TestSilentRunIsNudgedAndThenReported(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.ConfigureOps(func(a *agent.Agent) { a.Limits.RunTime = 24 * time.Hour })
		w.SetScript(AnswersAfter(5*time.Hour, "at last"))
		w.LoadTaskFiles("slow", TaskFile("think", "acceptance: true"))
		calls := len(w.Requests())
		w.Wait(3 * time.Hour)
		assert.Len(t, w.Requests(), calls+1)
		assert.Contains(t, w.LastMessages(), "has made no progress")
		assert.Empty(t, w.Transcript(DM(Alice)))
		w.Wait(2 * time.Hour)
		assert.Equal(t, []string{"Snooze", "Reopen", "Cancel"}, w.OnlyCard(DM(Alice), "Snooze").Buttons)
		w.Wait(3 * time.Hour)
		w.ExpectStatus(taskboard.InReview, "slow")
		assert.Empty(t, w.WithButton(DM(Alice), "Snooze"), "the stall is over")
	})
}

func TestDowntimeIsNoStall(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.SetScript(AnswersAfter(time.Minute, "the result"))
		w.Say(Carol, Room, "/delegate ops think")
		w.Crash(12 * time.Hour)
		w.Wait(10 * time.Minute)
		assert.Equal(t, 1, strings.Count(w.Transcript(Room), "the result"))
		assert.Empty(t, w.Audited("task.nudged"))
	})
}

func TestBlockedTaskIsWokenOnce(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, Room, "/delegate ops "+OrderFor("task_update", "status", "blocked", "comment", "no key"))
		w.ExpectStatus(taskboard.Blocked, "t1")
		w.Wait(62 * time.Minute)
		assert.Len(t, w.Requests(), 4)
		assert.Empty(t, w.Transcript(DM(Alice)))
		w.Wait(62 * time.Minute)
		assert.Len(t, w.Requests(), 4)
		w.Press(Alice, w.OnlyCard(DM(Alice), "Snooze"), "Snooze")
		w.ExpectNoButtons()
		w.Crash(23 * time.Hour)
		assert.Len(t, w.Audited("task.nudged"), 2)
		w.Wait(62 * time.Minute)
		w.Press(Bob, w.OnlyCard(DM(Bob), "Cancel"), "Cancel")
		w.ExpectStatus(taskboard.Canceled, "t1")
		w.ExpectNoButtons()
	})
}

func TestPeopleAreNudgedInBundles(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.LoadTaskFiles("draft", TaskFile("write", "acceptance: true"))
		for range 5 {
			w.Say(Alice, Room, "/delegate @carol chore")
			w.Wait(time.Second)
		}
		calls := len(w.Requests())
		w.Crash(23 * time.Hour)
		reminder := w.Hear(DM(Carol), func() { w.Wait(2 * time.Hour) })
		assert.Equal(t, 1, strings.Count(reminder, "Reminder"))
		assert.Contains(t, reminder, "5 tasks are waiting")
		assert.Contains(t, w.OnlyCard(DM(Alice), "Snooze").Text, "for a verdict")
		assert.Len(t, w.Requests(), calls)
	})
}

func TestApproverIsRemindedOnceBeforeExpiry(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.SetPolicy("deploy", approvals.ApproveTwo)
		w.Say(Carol, Room, "/delegate ops "+deployProd)
		w.Press(Bob, w.Card(Bob), "Approve")
		w.Crash(17 * time.Hour)
		assert.Contains(t, w.Hear(DM(Alice), func() { w.Wait(2 * time.Hour) }), "p1 (ops) expires in 6h")
		w.Crash(time.Hour)
		assert.Equal(t, 1, strings.Count(w.Transcript(DM(Alice)), "Reminder"))
		assert.NotContains(t, w.Transcript(DM(Bob)), "Reminder")
	})
}
