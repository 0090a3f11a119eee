package engine_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/engine/agent"
	"countersign/engine/instance"
	"countersign/taskboard"
)

func TestScheduleAcrossClockChanges(t *testing.T) {
	for _, want := range []time.Time{
		time.Date(2027, 3, 28, 1, 0, 0, 0, time.UTC),   // 03:00
		time.Date(2027, 10, 31, 0, 30, 0, 0, time.UTC), // the first 02:30
	} {
		inWorld(t, func(t *testing.T, w *world) {
			w.crash(time.Until(want.Add(-time.Hour)))
			w.loadFiles("night", taskFile("report", "schedule: 30 2 * * *", "timezone: Europe/Berlin"))
			w.wait(5 * time.Hour)
			runs := w.below("night")
			require.Len(t, runs, 1)
			assert.Equal(t, want, runs[0].CreatedAt.UTC())
			assert.False(t, runs[0].Late)
			assert.Len(t, w.asked(), 1)
		})
	}
}

func TestHourlyJobsCatchUpOnceWithinTheLimit(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.configure(func(a *agent.Agent) { a.Parallel = 100 })
		w.setScript(answersAfter(time.Minute, "NOTHING_TO_REPORT"))
		var files []string
		for i := range 45 {
			files = append(files, fmt.Sprint("job", i), taskFile("check", "schedule: @hourly"))
		}
		w.loadFiles(files...)
		w.crash(12*time.Hour + 10*time.Minute)
		assert.Len(t, w.asked(), 8)
		assert.Contains(t, w.say(alice, room, "/tasks"), "Tasks")
		assert.Contains(t, strings.ToLower(w.say(alice, room, "/pause")), "paused")
		w.wait(5 * time.Minute)
		assert.Len(t, w.asked(), 8)
		w.say(alice, room, "/resume")
		w.wait(10 * time.Minute)
		assert.Len(t, w.asked(), 45)
		assert.Empty(t, w.chat.Posts(dm(alice)), "there was nothing to report")
	})
}

func TestMissedRunIsSkippedOrLate(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.loadFiles("strict", taskFile("one", "schedule: 0 9 * * 5", "catch_up: 2h"), "lax", taskFile("two", "schedule: 0 9 * * 5"))
		w.crash(8 * 24 * time.Hour) // to the Sunday after next
		require.Len(t, w.below("strict"), 1)
		assert.Contains(t, w.below("strict")[0].Result, "skipped")
		assert.Len(t, w.asked(), 1)
		assert.Contains(t, w.text(dm(alice)), "late: it was due Fri 7 Jan")
	})
}

func TestNightJobIsApprovedInTheMorning(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.configure(func(a *agent.Agent) { a.Parallel = 1 })
		w.say(carol, room, `/schedule ops "0 3 * * *" `+deployProd)
		w.say(carol, room, `/schedule ops "0 5 * * *" other work`)
		w.wait(9 * time.Hour)
		assert.Equal(t, 1, w.timesTold("other work"))
		assert.Len(t, w.asked(), 3)
		w.press(alice, w.card(alice), "Approve")
		assert.Len(t, w.deploys(), 1)
		w.expect(taskboard.Done, "t3", "t4")
	})
}

func TestFrequentJobKeepsOneCard(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.say(carol, room, `/schedule ops */5 * * * * `+deployProd)
		w.wait(21 * time.Minute)
		w.press(alice, w.card(alice), "Approve")
		assert.Len(t, w.deploys(), 1)
		require.Len(t, w.below("t1"), 4, "an open card does not hold up the next run")
		w.expect(taskboard.Done, "t2", "t3", "t4", "t5")
		w.expectNoButtons()
	})
}

func TestScheduleAndNow(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		for _, wrong := range []string{`"0 0 30 2 *" x`, `@every 5s x`, `daily x`, `"0 3 * * *"`} {
			assert.NotContains(t, w.say(carol, room, "/schedule ops "+wrong), "is scheduled")
		}
		assert.Contains(t, w.say(alice, room, "/schedule ops “0 3 * * *” tidy up"), "Task t1 is scheduled")
		due := w.task("t1").DueAt
		assert.Contains(t, w.say(carol, room, "/now t1"), "Only an approver")
		assert.Contains(t, w.say(alice, room, "/now t1"), "told:")
		assert.Equal(t, due, w.task("t1").DueAt)
		w.say(alice, room, "/cancel t1")
		w.crash(4 * time.Hour)
		assert.Len(t, w.asked(), 1)
	})
}

func TestRunsDoNotOverlap(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.setScript(answersAfter(150*time.Second, "fine"))
		w.say(carol, room, `/schedule @new:ops "* * * * *" slow`)
		w.wait(130 * time.Second)
		assert.Contains(t, w.say(carol, room, "/now t1"), "has not finished")
		assert.Len(t, w.below("t1"), 1)
		w.crash(time.Minute)
		w.wait(time.Minute)
		assert.Len(t, w.below("t1"), 1, "a run that is taken up again is still executing")
		w.wait(3 * time.Minute)
		assert.Len(t, w.below("t1"), 2)
	})
}

func TestNothingToReportNeedsNoReview(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.setScript(answersAfter(0, "**NOTHING_TO_REPORT**"))
		w.loadFiles("one", taskFile("look", "schedule: @hourly", "acceptance: true"),
			"many", taskFile("look", "schedule: @hourly", "acceptance: true", "assignee: ops, review"))
		w.wait(61 * time.Minute)
		assert.Len(t, w.asked(), 3)
		assert.Empty(t, w.text(dm(alice)))
		w.expect(taskboard.Done, w.below("one")[0].ID, w.below("many")[0].ID)
	})
}

func TestFailingScheduleIsPausedUntilReopened(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.setScript(breaksDown)
		w.say(carol, room, `/schedule ops "* * * * *" check`)
		w.wait(10 * time.Minute)
		assert.Len(t, w.asked(), 3)
		for _, at := range []channel.Place{room, dm(alice)} {
			assert.Equal(t, 1, strings.Count(w.text(at), "t1 is paused"))
		}
		w.setScript(obey)
		w.say(carol, room, "/reopen t1")
		w.wait(time.Minute)
		assert.Len(t, w.asked(), 4)
	})
}

func TestTaskFileLifeCycle(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.watchFiles()
		w.saveFile("once", "\ufeff\r\n---\r\nTitle: Note: #1\r\n---\r\nfirst\r\n")
		assert.Contains(t, w.text(dm(alice)), "Note: #1")
		w.crash(time.Hour)
		w.saveFile("once", taskFile("second", "title: Edited"))
		assert.Equal(t, "Edited", w.task("once").Title)
		assert.Len(t, w.asked(), 1, "neither a restart nor an edit runs it again")

		w.saveFile("job", taskFile("old text", "schedule: * * * * *"))
		w.saveFile("job", taskFile("good text", "schedule: * * * * *"))
		w.saveFile("job", taskFile("bad text", "schedule: * * * * *", "asignee: ops"))
		w.crash(0)
		w.wait(time.Minute)
		assert.Equal(t, 1, strings.Count(w.text(dm(alice)), "asignee"), w.text(dm(alice)))
		assert.Regexp(t, `job\.md.*3`, w.text(dm(alice)))
		assert.Equal(t, 1, w.timesTold("good text"))

		w.saveFile("job", "")
		w.expect(taskboard.Canceled, "job")
		assert.Contains(t, w.say(alice, room, "/reopen job"), "put it back")
		w.saveFile("job", taskFile("good text", "schedule: * * * * *"))
		w.expect(taskboard.Todo, "job")

		w.saveFile("chore", taskFile("sweep", "assignee: @human"))
		w.saveFile("chore", taskFile("sweep", "assignee: @carol"))
		assert.Empty(t, w.withButton(dm(alice), "Done"))
		w.saveFile("chore", taskFile("mop", "assignee: @carol"))
		assert.Contains(t, w.onlyCard(dm(carol), "Done").Text, "mop")
		w.saveFile("chore", "")
		w.expectNoButtons()
	})
}

func TestTaskFilesThatBlockEachOther(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.watchFiles("a", taskFile("do a", "blocked_by: b"), "b", taskFile("do b", "blocked_by: a"))
		w.crash(0)
		assert.Equal(t, 2, strings.Count(w.text(dm(alice)), "cycle"), w.text(dm(alice)))
		w.saveFile("b", taskFile("do b", "assignee: @carol"))
		w.expect(taskboard.Blocked, "a")
		assert.Empty(t, w.asked())
		w.press(carol, w.onlyCard(dm(carol), "Done"), "Done")
		w.expect(taskboard.Done, "a", "b")
		assert.Len(t, w.asked(), 1)
	})
}

func TestPauseHoldsWorkAcrossACrash(t *testing.T) {
	for _, whom := range []string{"", " ops"} {
		inWorld(t, func(t *testing.T, w *world) {
			w.say(carol, room, "/delegate ops "+deployProd)
			w.say(carol, room, `/schedule ops "* * * * *" tick`)
			assert.Contains(t, w.say(carol, room, "/pause"+whom), "Only an approver")
			w.say(alice, room, "/pause"+whom)
			w.press(alice, w.card(alice), "Approve")
			assert.Contains(t, w.say(carol, dm(carol), "hello"), "is paused")
			w.say(bob, dm(bob), "/delegate research look")
			w.crash(3 * time.Hour)
			assert.Empty(t, w.deploys())
			assert.Zero(t, w.timesTold("hello")+w.timesTold("tick"))
			assert.Equal(t, whom != "", w.task("t4").Status == taskboard.Done)
			assert.Empty(t, w.audited("task.nudged"))

			w.say(alice, room, "/resume"+whom)
			assert.Len(t, w.deploys(), 1)
			assert.Equal(t, []int{1, 1}, []int{w.timesTold("hello"), w.timesTold("tick")})
			w.expect(taskboard.Done, "t1", "t4")
		})
	}
}

func TestWokenTasksKeepToTheConcurrencyLimit(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.changeSettings(func(r *instance.Settings) { r.Tasks.ConcurrentRuns = 1 })
		w.say(carol, room, `/schedule ops "* * * * *" `+deployProd)
		w.say(carol, room, `/schedule review "* * * * *" `+deployProd)
		w.wait(time.Minute)
		w.setScript(answersAfter(time.Second, "shipped"))
		calls := len(w.asked())
		for _, card := range w.withButton(dm(alice), "Approve") {
			w.press(alice, card, "Approve")
		}
		assert.Len(t, w.asked(), calls+1)
		w.wait(3 * time.Second)
		w.expect(taskboard.Done, "t3", "t4")
	})
}
