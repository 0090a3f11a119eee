package engine_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"countersign/approvals"
	"countersign/channel"
	"countersign/engine/agent"
	"countersign/engine/instance"
	"countersign/taskboard"
)

func TestTaskForAPerson(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.say(alice, room, "/delegate @bob sign it")
		assert.Contains(t, w.say(carol, dm(carol), "/done t1"), "Only an approver")
		w.press(bob, w.onlyCard(dm(bob), "Done"), "Done")
		assert.Contains(t, w.text(room), "Done by bob")

		w.say(alice, room, "/delegate @human water the plants")
		w.onlyCard(dm(bob), "Done")
		assert.Contains(t, w.say(carol, dm(carol), "/cancel t2"), "Only an approver")
		w.say(carol, dm(carol), "/done t2 watered")
		assert.Contains(t, w.text(room), "Done by carol. watered")

		w.say(alice, room, "/delegate @carol file the report")
		w.say(carol, dm(carol), "/cancel t3")
		assert.Contains(t, w.text(room), "Canceled by carol", "whoever waits for it must learn that nothing will come")
		w.expectNoButtons()
		assert.Empty(t, w.asked())
	})
}

func TestAcceptAndSendBack(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.loadFiles("draft", taskFile("write", "acceptance: short"), "publish", taskFile("print", "blocked_by: draft"))
		assert.Contains(t, w.say(carol, room, "/accept draft"), "Only an approver")
		w.press(alice, w.onlyCard(dm(alice), "Send back"), "Send back")
		w.say(alice, room, "/sendback draft fewer words")
		assert.Equal(t, 1, w.timesTold("fewer words"))
		w.expect(taskboard.InReview, "draft")
		w.expect(taskboard.Blocked, "publish")
		other := w.onlyCard(dm(bob), "Accept")
		w.press(alice, w.onlyCard(dm(alice), "Accept"), "Accept")
		assert.Contains(t, w.press(bob, other, "Send back"), "not in review")
		w.expect(taskboard.Done, "draft", "publish")
		w.expectNoButtons()
	})
}

func TestSecondPressOfDoneIsNoAcceptance(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.loadFiles("chore", taskFile("sweep", "assignee: @bob", "acceptance: clean"))
		card := w.onlyCard(dm(bob), "Done")
		w.press(bob, card, "Done")
		w.press(bob, card, "Done")
		w.expect(taskboard.InReview, "chore")
		w.press(alice, w.onlyCard(dm(alice), "Accept"), "Accept")
		w.expect(taskboard.Done, "chore")
	})
}

func TestQuestionWaitsForItsAnswer(t *testing.T) {
	for name, answer := range map[string]func(*world){
		"done": func(w *world) { w.say(carol, dm(carol), "/done t2 turquoise") },
		"text": func(w *world) { w.say(carol, dm(carol), "turquoise") },
		"reply": func(w *world) {
			w.replyTo(carol, w.onlyCard(dm(carol), "Done").Ref, "turquoise")
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.changeSettings(func(r *instance.Settings) { r.Nudges.Human = 30 * time.Minute })
				w.say(carol, dm(carol), "/delegate ops "+orderFor("ask_human", "question", "Which colour?"))
				w.wait(5 * time.Hour)
				w.crash(0)
				assert.Len(t, w.asked(), 2)
				assert.Len(t, w.audited("task.nudged"), 4)
				w.onlyCard(dm(carol), "Snooze")
				answer(w)
				assert.Len(t, w.asked(), 3)
				assert.Contains(t, w.task("t1").Result, "turquoise")
				w.expect(taskboard.Done, "t1", "t2")
				w.expectNoButtons()
			})
		})
	}
}

func TestQuestionFromElsewhereDoesNotSwallowChat(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.say(carol, dm(carol), `/schedule review @daily `+orderFor("ask_human", "question", "Go ahead?"))
		w.say(carol, dm(carol), "/now t1")
		assert.Contains(t, w.say(carol, dm(carol), "what time is it?"), "what time is it?")
		w.expect(taskboard.InProgress, "t3")
		assert.Contains(t, w.replyTo(carol, w.onlyCard(dm(carol), "Done").Ref, "yes"), "Passed on")
		w.expect(taskboard.Done, "t2", "t3")
	})
}

func (w *world) replyTo(person string, to channel.Ref, text string) string {
	return w.hear(dm(person), func() {
		w.chat.Emit(channel.Event{Account: person, Place: dm(person), Text: text, ReplyTo: to.ID, Addressed: true, SentAt: time.Now()})
	})
}

func TestSilentRunIsNudgedAndThenReported(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.configure(func(a *agent.Agent) { a.Limits.RunTime = 24 * time.Hour })
		w.setScript(answersAfter(5*time.Hour, "at last"))
		w.loadFiles("slow", taskFile("think", "acceptance: true"))
		calls := len(w.asked())
		w.wait(3 * time.Hour)
		assert.Len(t, w.asked(), calls+1)
		assert.Contains(t, w.lastRequest(), "has made no progress")
		assert.Empty(t, w.text(dm(alice)))
		w.wait(2 * time.Hour)
		assert.Equal(t, []string{"Snooze", "Reopen", "Cancel"}, w.onlyCard(dm(alice), "Snooze").Buttons)
		w.wait(3 * time.Hour)
		w.expect(taskboard.InReview, "slow")
		assert.Empty(t, w.withButton(dm(alice), "Snooze"), "the stall is over")
	})
}

func TestDowntimeIsNoStall(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.setScript(answersAfter(time.Minute, "the result"))
		w.say(carol, room, "/delegate ops think")
		w.crash(12 * time.Hour)
		w.wait(10 * time.Minute)
		assert.Equal(t, 1, strings.Count(w.text(room), "the result"))
		assert.Empty(t, w.audited("task.nudged"))
	})
}

func TestBlockedTaskIsWokenOnce(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.say(carol, room, "/delegate ops "+orderFor("task_update", "status", "blocked", "comment", "no key"))
		w.expect(taskboard.Blocked, "t1")
		w.wait(62 * time.Minute)
		assert.Len(t, w.asked(), 4)
		assert.Empty(t, w.text(dm(alice)))
		w.wait(62 * time.Minute)
		assert.Len(t, w.asked(), 4)
		w.press(alice, w.onlyCard(dm(alice), "Snooze"), "Snooze")
		w.expectNoButtons()
		w.crash(23 * time.Hour)
		assert.Len(t, w.audited("task.nudged"), 2)
		w.wait(62 * time.Minute)
		w.press(bob, w.onlyCard(dm(bob), "Cancel"), "Cancel")
		w.expect(taskboard.Canceled, "t1")
		w.expectNoButtons()
	})
}

func TestPeopleAreNudgedInBundles(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.loadFiles("draft", taskFile("write", "acceptance: true"))
		for range 5 {
			w.say(alice, room, "/delegate @carol chore")
			w.wait(time.Second)
		}
		calls := len(w.asked())
		w.crash(23 * time.Hour)
		reminder := w.hear(dm(carol), func() { w.wait(2 * time.Hour) })
		assert.Equal(t, 1, strings.Count(reminder, "Reminder"))
		assert.Contains(t, reminder, "5 tasks are waiting")
		assert.Contains(t, w.onlyCard(dm(alice), "Snooze").Text, "for a verdict")
		assert.Len(t, w.asked(), calls)
	})
}

func TestApproverIsRemindedOnceBeforeExpiry(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.setPolicy("deploy", approvals.ApproveTwo)
		w.say(carol, room, "/delegate ops "+deployProd)
		w.press(bob, w.card(bob), "Approve")
		w.crash(17 * time.Hour)
		assert.Contains(t, w.hear(dm(alice), func() { w.wait(2 * time.Hour) }), "p1 (ops) expires in 6h")
		w.crash(time.Hour)
		assert.Equal(t, 1, strings.Count(w.text(dm(alice)), "Reminder"))
		assert.NotContains(t, w.text(dm(bob)), "Reminder")
	})
}
