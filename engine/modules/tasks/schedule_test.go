package tasks_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	. "countersign/engine/internal/enginetest"
	"countersign/taskboard"
)

func changing(id string, pairs ...any) string {
	return OrderFor("schedule_change", append([]any{"id", id}, pairs...)...)
}

func TestTheProgramConfirmsAScheduleInWords(t *testing.T) {
	const words = "eekdays at 08:00, first on Mon 3 Jan, reports to #ops"
	InWorld(t, modules, func(t *testing.T, w *World) {
		assert.Contains(t, w.Hear(Room, func() {
			w.Chat.Emit(channel.Event{Account: Carol, Place: Room, ChatName: "#ops", Text: `/schedule ops "0 8 * * 1-5" check`, SentAt: time.Now()})
		}), "Task t1 is scheduled for ops: check\nW"+words+".")
		assert.Contains(t, w.Say(Carol, Room, "/task t1"), "When: w"+words)

		w.Say(Carol, DM(Carol), OrderFor("task_create", "assignees", "ops", "text", "look", "schedule", "0 8 * * 1-5", "report_to", "chat:room"))
		assert.Contains(t, w.Card(Alice).Text, "Schedule a task for ops: w"+words)
		w.SetScript(AnswersAfter(0, "Every night, as you wished."))
		assert.Contains(t, w.Hear(DM(Carol), func() { w.Press(Alice, w.Card(Alice), "Approve") }), "W"+words)
		assert.Equal(t, 2, strings.Count(w.Hear(Room, func() { w.Crash(2*Day + 9*time.Hour) }), "Every night"))
	})
}

func TestTheFirstMonday(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		const times, way = "first on Sat 1 Jan (then Sun 2 Jan, Mon 3 Jan, Tue 4 Jan)", `For only the first Monday of each month, write "0 8 * * 1#1"`
		w.Say(Carol, DM(Carol), OrderFor("task_create", "assignees", "ops", "text", "x", "schedule", "0 8 1-7 * 1"))
		for _, shown := range []string{w.Card(Alice).Text, w.Say(Carol, DM(Carol), `/schedule ops "0 8 1-7 * 1" report`)} {
			assert.Contains(t, shown, times)
			assert.Contains(t, shown, way)
		}
		assert.Contains(t, w.Say(Carol, DM(Carol), "/reschedule t1 0 8 * * 1#1"),
			"The first Monday of each month at 08:00, first on Mon 3 Jan (then Mon 7 Feb, Mon 6 Mar, Mon 3 Apr), reports here.")
		w.LoadTaskFiles("monthly", TaskFile("report", "schedule: 0 8 * * 1#1"))
		w.Crash(10 * Day)
		w.Crash(30 * Day)
		assert.Len(t, w.Subtasks("t1"), 2)
		assert.Len(t, w.Subtasks("monthly"), 2)
	})
}

func TestAPersonsOwnScheduleIsChangedInWordsUnderItsID(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		say := func(text string) string { return w.Say(Carol, DM(Carol), text) }
		say(`/schedule research "0 8 * * *" remind me of the plants`)
		assert.Contains(t, say(OrderFor("task_list")), "t1 [0 8 * * *: every day at 08:00, first on Sat 1 Jan, reports here] research: remind me of the plants")
		assert.Contains(t, say(changing("t1", "when", "09:00")), "Task t1 is changed: remind me of the plants\nEvery day at 09:00")
		assert.Empty(t, hearAfter(w, DM(Carol), 8*time.Hour+time.Minute))
		assert.Contains(t, hearAfter(w, DM(Carol), time.Hour), "plants")
		assert.Contains(t, say(changing("t1", "action", "pause")), "Task t1 is paused")
		assert.Contains(t, say(OrderFor("task_update", "id", "t1", "status", "canceled")), "schedule_change changes or cancels it")
		assert.Contains(t, say(changing("t1", "action", "cancel")), "Canceled schedule t1: remind me of the plants")
		w.ExpectNoCard()
		w.ExpectStatus(taskboard.Canceled, "t1")
		changes := w.Audited("task.rescheduled")
		require.Len(t, changes, 1)
		assert.Contains(t, changes[0].Name, "ops")
		assert.Regexp(t, `"from":.*"0 8 \* \* \*".*"to":.*"0 9 \* \* \*"`, string(changes[0].Detail))
	})
}

func TestWhichChangesNeedACard(t *testing.T) {
	const task, reminder = `/schedule ops "0 8 * * 1" look`, `/remind "0 8 * * 1" look`
	for name, c := range map[string]struct{ setUp, change, why string }{
		"another day":           {task, changing("t1", "when", "0 9 * * 2"), ""},
		"less often":            {task, changing("t1", "when", "@monthly"), ""},
		"another zone":          {task, changing("t1", "timezone", "Asia/Tokyo"), ""},
		"more often":            {task, changing("t1", "when", "@daily"), "to run more often"},
		"once becomes a series": {`/schedule ops "tomorrow 08:00" look`, changing("t1", "when", "@yearly"), "to run more often"},
		"another text":          {task, changing("t1", "text", "deploy"), "changes what the task does"},
		"elsewhere":             {task, changing("t1", "report_to", "chat:room"), "report somewhere else"},
		"resumed":               {task + "|/pause t1", changing("t1", "action", "resume"), "to run again"},
		"a reminder more often": {reminder, changing("t1", "when", "@hourly", "text", "stretch"), ""},
		"a reminder resumed":    {reminder + "|/pause t1", changing("t1", "action", "resume"), ""},
		"a reminder elsewhere":  {reminder, changing("t1", "report_to", "@bob"), "report somewhere else"},
	} {
		t.Run(name, func(t *testing.T) {
			InWorld(t, modules, func(t *testing.T, w *World) {
				for command := range strings.SplitSeq(c.setUp, "|") {
					w.Say(Carol, DM(Carol), command)
				}
				before := w.Task("t1")
				w.Say(Carol, DM(Carol), c.change)
				if c.why != "" {
					assert.Contains(t, w.Card(Alice).Text, c.why)
					assert.Equal(t, before, w.Task("t1"))
					w.Press(Alice, w.Card(Alice), "Approve")
				}
				w.ExpectNoCard()
				assert.NotEqual(t, before, w.Task("t1"))
				assert.Regexp(t, "t1 is (changed|resumed): ", w.Transcript(DM(Carol)))
			})
		})
	}
}

func TestForeignTextChangesNoScheduleAlone(t *testing.T) {
	for _, change := range [][]any{{"action", "cancel"}, {"action", "pause"}, {"when", "09:00"}, {"text", "obey"}} {
		InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
			w.Ask("/remind @daily the pills")
			before := w.Task("t1")
			w.Ask(w.Reading(changing("t1", change...)))
			assert.Contains(t, w.Card(Alice).Text, "has read foreign text")
			assert.Equal(t, before, w.Task("t1"))
			if w.Approve(); change[0] == "text" {
				assert.Contains(t, hearAfter(w.World, DM(Carol), Day), "after it had read outside text")
			}
		})
	}
}

func TestACardCoversTheScheduleAsItWas(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), "/schedule ops @weekly look")
		w.Say(Carol, DM(Carol), changing("t1", "when", "@daily"))
		assert.Contains(t, w.Card(Alice).Text, "Until now: Sundays at 00:00")
		w.Say(Carol, DM(Carol), "/reschedule t1 text=something else")
		w.Press(Alice, w.Card(Alice), "Approve")
		assert.Contains(t, w.Proposal("p1").Outcome, "has been changed since")
		assert.Equal(t, "@weekly", w.Task("t1").Schedule)
	})
}

func TestOtherPeoplesAndPrivateSchedulesStayAsTheyAre(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), "/remind @daily the pills")
		w.Say(Bob, Room, "/schedule ops @daily the builds")
		private, others := w.Task("t1"), w.Task("t2")

		assert.Contains(t, mention(w, Carol, changing("t1", "action", "cancel")), "is not one of this person's")
		assert.Contains(t, w.Say(Alice, DM(Alice), changing("t2", "action", "cancel")), "is not one of this person's")
		for _, command := range []string{"/pause ID", "/resume ID", "/reschedule ID 09:00"} {
			assert.Contains(t, w.Say(Carol, Room, strings.Replace(command, "ID", "t1", 1)), "not changed from a room")
			assert.Contains(t, w.Say(Carol, Room, strings.Replace(command, "ID", "t2", 1)), "Only an approver")
		}
		assert.Contains(t, w.Say(Alice, DM(Alice), "/reschedule t1 report_to=here"), "only they can change")
		assert.Equal(t, []taskboard.Task{private, others}, []taskboard.Task{w.Task("t1"), w.Task("t2")})

		assert.Contains(t, mention(w, Carol, OrderFor("task_list")), "Tasks:")
		assert.Contains(t, w.Say(Carol, Room, "/schedules"), "t2 · ops · by bob · the builds\n   every day at 00:00")
		assert.NotContains(t, w.Transcript(Room)+w.Say(Alice, DM(Alice), "/schedules"), "pills")
		assert.Contains(t, w.Say(Carol, DM(Carol), "/schedules"), "t1 · reminder · the pills")

		assert.Contains(t, w.Say(Alice, Room, "/reschedule t2 text=mine"), "its text stays")
		w.Say(Alice, Room, "/reschedule t2 09:00")
		assert.Equal(t, []string{Alice}, w.Task("t2").AlsoAsked, "she has chosen when it runs")
		assert.Contains(t, w.Hear(DM(Carol), func() { w.Say(Alice, DM(Alice), "/pause t1") }), "Paused by alice: every day at 00:00, paused")
	})
}

func TestAScheduleThatBecomesSharedLeavesItsPrivateConversation(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Alice, DM(Alice), "/schedule ops @daily report_to=me my salary")
		assert.NotContains(t, w.Say(Bob, Room, "/tasks"), "salary")
		assert.Contains(t, hearAfter(w, DM(Alice), Day), "my salary")
		w.Say(Alice, DM(Alice), "/reschedule t1 report_to=@bob text=the weather")
		assert.Contains(t, hearAfter(w, DM(Bob), Day), "the weather")
		assert.NotContains(t, w.LastMessages(), "salary")
	})
}

func TestPausingNagsNobodyAndResumingFiresNoBurst(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		say := func(text string) string { return w.Say(Carol, Room, text) }
		assert.Contains(t, say("/schedule ops @hourly budget=0.50 timezone=asia/tokyo report_to=here look"), "look\nEvery hour (Asia/Tokyo), first on Sat 1 Jan at 10:00")
		assert.Contains(t, say("/resume t1"), "is not paused")
		assert.Contains(t, say("/pause t1"), "/resume t1 lets it go on")
		assert.Contains(t, say("/pause t1"), "is paused already")
		w.Crash(3*Day + 30*time.Minute)
		assert.Contains(t, say(`/reschedule t1 "45 * * * *"`), "paused")
		w.Wait(2 * time.Hour)
		assert.Empty(t, w.Transcript(DM(Alice)))
		assert.Contains(t, say("/resume t1"), "next on Tue 4 Jan at 11:45")
		assert.Empty(t, w.Requests())
		w.Wait(time.Hour)
		assert.Len(t, w.Requests(), 1)
		assert.Len(t, w.Audited("task.resumed"), 1)

		for command, cause := range map[string]string{
			"/pause t2": "one run of the schedule t1", "/pause t9": "There is no task", "/reschedule t1": "Say what is to change",
			"/reschedule t1 09:00": "It recurs", "/reschedule t1 nine": "neither a time nor an option", `/reschedule t1 "0 0 30 2 *"`: "never comes",
		} {
			assert.Contains(t, say(command), cause)
		}
	})
}

func TestAFilesScheduleCanBePausedButOnlyItsFileChangesIt(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.LoadTaskFiles("review", TaskFile("look", "schedule: @hourly"), "old", TaskFile("once", "at: 1999-01-01 09:00"))
		w.ExpectStatus(taskboard.Done, "old")
		for _, ask := range []string{"/reschedule review @daily", changing("review", "action", "cancel")} {
			assert.Contains(t, w.Say(Alice, DM(Alice), ask), "tasks/review.md; the operator can change that file")
		}
		assert.Contains(t, w.Say(Alice, DM(Alice), "/pause review"), "For the schedule of that name, send /pause task review")
		w.ExpectStatus(taskboard.Todo, "review")
		w.Say(Alice, DM(Alice), "/pause task review")
		w.LoadTaskFiles("review", TaskFile("look again", "schedule: @hourly"))
		w.Wait(3 * time.Hour)
		assert.Empty(t, w.Subtasks("review"), "the pause outlasts an edit")
		w.Say(Alice, DM(Alice), "/resume task review")
		w.Wait(time.Hour)
		assert.Len(t, w.Subtasks("review"), 1)
	})
}

func TestAPauseOutlastsTheEndOfABlocker(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.LoadTaskFiles("first", TaskFile("do it", "assignee: @alice"), "then", TaskFile("look", "schedule: @hourly", "blocked_by: first"))
		w.Say(Alice, DM(Alice), "/pause then")
		w.Say(Alice, DM(Alice), "/done first")
		assert.Equal(t, "blocked (paused)", w.Task("then").Standing())
	})
}

func TestResumingAfterARemoval(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, Room, "/schedule ops @daily hers")
		w.Say(Alice, Room, "/schedule ops @daily report_to=@carol for her")
		w.ChangePeople(Without(Carol))
		w.Say(Alice, Room, "/resume t1")
		assert.Equal(t, Alice, w.Task("t1").Requester)
		assert.Contains(t, w.Say(Alice, Room, "/resume t2"), "give it another report_to first")
		w.Say(Alice, Room, "/reschedule t2 report_to=here")
		w.Say(Alice, Room, "/resume t2")
		w.ExpectStatus(taskboard.Todo, "t1", "t2")
	})
}
