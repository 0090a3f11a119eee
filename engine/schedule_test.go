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
	. "countersign/engine/internal/enginetest"
	"countersign/taskboard"
)

func TestScheduleAcrossClockChanges(t *testing.T) {
	for _, want := range []time.Time{
		time.Date(2027, 3, 28, 1, 0, 0, 0, time.UTC),   // 03:00
		time.Date(2027, 10, 31, 0, 30, 0, 0, time.UTC), // the first 02:30
	} {
		InWorld(t, modules, func(t *testing.T, w *World) {
			w.Crash(time.Until(want.Add(-time.Hour)))
			w.LoadTaskFiles("night", TaskFile("report", "schedule: 30 2 * * *", "timezone: Europe/Berlin"))
			w.Wait(5 * time.Hour)
			runs := w.Subtasks("night")
			require.Len(t, runs, 1)
			assert.Equal(t, want, runs[0].CreatedAt.UTC())
			assert.False(t, runs[0].Late)
			assert.Len(t, w.Requests(), 1)
		})
	}
}

func TestHourlyJobsCatchUpOnceWithinTheLimit(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.ConfigureOps(func(a *agent.Agent) { a.Parallel = 100 })
		w.SetScript(AnswersAfter(time.Minute, "NOTHING_TO_REPORT"))
		var files []string
		for i := range 45 {
			files = append(files, fmt.Sprint("job", i), TaskFile("check", "schedule: @hourly"))
		}
		w.LoadTaskFiles(files...)
		w.Crash(12*time.Hour + 10*time.Minute)
		assert.Len(t, w.Requests(), 8)
		assert.Contains(t, w.Say(Alice, Room, "/tasks"), "Tasks")
		assert.Contains(t, strings.ToLower(w.Say(Alice, Room, "/pause")), "paused")
		w.Wait(5 * time.Minute)
		assert.Len(t, w.Requests(), 8)
		w.Say(Alice, Room, "/resume")
		w.Wait(10 * time.Minute)
		assert.Len(t, w.Requests(), 45)
		assert.Empty(t, w.Chat.Posts(DM(Alice)), "there was nothing to report")
	})
}

func TestMissedRunIsSkippedOrLate(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.LoadTaskFiles("strict", TaskFile("one", "schedule: 0 9 * * 5", "catch_up: 2h"), "lax", TaskFile("two", "schedule: 0 9 * * 5"))
		w.Crash(8 * 24 * time.Hour) // to the Sunday after next
		require.Len(t, w.Subtasks("strict"), 1)
		assert.Contains(t, w.Subtasks("strict")[0].Result, "skipped")
		assert.Len(t, w.Requests(), 1)
		assert.Contains(t, w.Transcript(DM(Alice)), "late: it was due Fri 7 Jan")
	})
}

func TestNightJobIsApprovedInTheMorning(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.ConfigureOps(func(a *agent.Agent) { a.Parallel = 1 })
		w.Say(Carol, Room, `/schedule ops "0 3 * * *" `+deployProd)
		w.Say(Carol, Room, `/schedule ops "0 5 * * *" other work`)
		w.Wait(9 * time.Hour)
		assert.Equal(t, 1, w.TimesTold("other work"))
		assert.Len(t, w.Requests(), 3)
		w.Press(Alice, w.Card(Alice), "Approve")
		assert.Len(t, w.Deploys(), 1)
		w.ExpectStatus(taskboard.Done, "t3", "t4")
	})
}

func TestFrequentJobKeepsOneCard(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, Room, `/schedule ops */5 * * * * `+deployProd)
		w.Wait(21 * time.Minute)
		w.Press(Alice, w.Card(Alice), "Approve")
		assert.Len(t, w.Deploys(), 1)
		require.Len(t, w.Subtasks("t1"), 4, "an open card does not hold up the next run")
		w.ExpectStatus(taskboard.Done, "t2", "t3", "t4", "t5")
		w.ExpectNoButtons()
	})
}

func TestScheduleAndNow(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		for _, wrong := range []string{`"0 0 30 2 *" x`, `@every 5s x`, `daily x`, `"0 3 * * *"`} {
			assert.NotContains(t, w.Say(Carol, Room, "/schedule ops "+wrong), "is scheduled")
		}
		assert.Contains(t, w.Say(Alice, Room, "/schedule ops “0 3 * * *” tidy up"), "Task t1 is scheduled")
		due := w.Task("t1").DueAt
		assert.Contains(t, w.Say(Carol, Room, "/now t1"), "Only an approver")
		assert.Contains(t, w.Say(Alice, Room, "/now t1"), "told:")
		assert.Equal(t, due, w.Task("t1").DueAt)
		w.Say(Alice, Room, "/cancel t1")
		w.Crash(4 * time.Hour)
		assert.Len(t, w.Requests(), 1)
	})
}

func TestRunsDoNotOverlap(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.SetScript(AnswersAfter(150*time.Second, "fine"))
		w.Say(Carol, Room, `/schedule @new:ops "* * * * *" slow`)
		w.Wait(130 * time.Second)
		assert.Contains(t, w.Say(Carol, Room, "/now t1"), "has not finished")
		assert.Len(t, w.Subtasks("t1"), 1)
		w.Crash(time.Minute)
		w.Wait(time.Minute)
		assert.Len(t, w.Subtasks("t1"), 1, "a run that is taken up again is still executing")
		w.Wait(3 * time.Minute)
		assert.Len(t, w.Subtasks("t1"), 2)
	})
}

func TestNothingToReportNeedsNoReview(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.SetScript(AnswersAfter(0, "**NOTHING_TO_REPORT**"))
		w.LoadTaskFiles("one", TaskFile("look", "schedule: @hourly", "acceptance: true"),
			"many", TaskFile("look", "schedule: @hourly", "acceptance: true", "assignee: ops, review"))
		w.Wait(61 * time.Minute)
		assert.Len(t, w.Requests(), 3)
		assert.Empty(t, w.Transcript(DM(Alice)))
		w.ExpectStatus(taskboard.Done, w.Subtasks("one")[0].ID, w.Subtasks("many")[0].ID)
	})
}

func TestFailingScheduleIsPausedUntilReopened(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.SetScript(BreaksDown)
		w.Say(Carol, Room, `/schedule ops "* * * * *" check`)
		w.Wait(10 * time.Minute)
		assert.Len(t, w.Requests(), 3)
		for _, at := range []channel.Place{Room, DM(Alice)} {
			assert.Equal(t, 1, strings.Count(w.Transcript(at), "t1 is paused"))
		}
		w.SetScript(Obey)
		w.Say(Carol, Room, "/reopen t1")
		w.Wait(time.Minute)
		assert.Len(t, w.Requests(), 4)
	})
}

func TestPauseHoldsWorkAcrossACrash(t *testing.T) {
	for _, whom := range []string{"", " ops"} {
		InWorld(t, modules, func(t *testing.T, w *World) {
			w.Say(Carol, Room, "/delegate ops "+deployProd)
			w.Say(Carol, Room, `/schedule ops "* * * * *" tick`)
			assert.Contains(t, w.Say(Carol, Room, "/pause"+whom), "Only an approver")
			w.Say(Alice, Room, "/pause"+whom)
			w.Press(Alice, w.Card(Alice), "Approve")
			assert.Contains(t, w.Say(Carol, DM(Carol), "hello"), "is paused")
			w.Say(Bob, DM(Bob), "/delegate research look")
			w.Crash(3 * time.Hour)
			assert.Empty(t, w.Deploys())
			assert.Zero(t, w.TimesTold("hello")+w.TimesTold("tick"))
			assert.Equal(t, whom != "", w.Task("t4").Status == taskboard.Done)
			assert.Empty(t, w.Audited("task.nudged"))

			w.Say(Alice, Room, "/resume"+whom)
			assert.Len(t, w.Deploys(), 1)
			assert.Equal(t, []int{1, 1}, []int{w.TimesTold("hello"), w.TimesTold("tick")})
			w.ExpectStatus(taskboard.Done, "t1", "t4")
		})
	}
}

func TestWokenTasksKeepToTheConcurrencyLimit(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.ChangeSettings(func(r *instance.Settings) { r.Tasks.ConcurrentRuns = 1 })
		w.Say(Carol, Room, `/schedule ops "* * * * *" `+deployProd)
		w.Say(Carol, Room, `/schedule review "* * * * *" `+deployProd)
		w.Wait(time.Minute)
		w.SetScript(AnswersAfter(time.Second, "shipped"))
		calls := len(w.Requests())
		for _, card := range w.WithButton(DM(Alice), "Approve") {
			w.Press(Alice, card, "Approve")
		}
		assert.Len(t, w.Requests(), calls+1)
		w.Wait(3 * time.Second)
		w.ExpectStatus(taskboard.Done, "t3", "t4")
	})
}
