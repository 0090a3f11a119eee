package tasks_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"countersign/channel/people"
	. "countersign/engine/internal/enginetest"
	"countersign/taskboard"
)

func TestAScheduleThatAnApproverTakesIntoTheirChatStaysShared(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, Room, `/schedule ops "0 * * * *" look`)
		w.Say(Alice, DM(Alice), "/reschedule t1 report_to=here")
		assert.Contains(t, hearAfter(w, DM(Alice), time.Hour), "look")
		run := w.Task("t2")
		assert.Empty(t, run.PrivateTo(), "it would run with carol's private memories")
		assert.Contains(t, w.Say(Alice, DM(Alice), "/schedules"), "t1")
	})
}

func TestWhatCameThroughAnAccountEndsWithItWhereverItReports(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), `/schedule ops "0 * * * *" report_to=me one`)
		w.Say(Carol, DM(Carol), `/schedule ops "0 * * * *" two`)
		w.Say(Carol, DM(Carol), "/reschedule t2 report_to=me")
		w.Say(Carol, DM(Carol), reminding("1h", "three", "report_to", "me"))
		w.ChangePeople(func(all []people.Person) []people.Person {
			for _, p := range all {
				if p.Name == Carol {
					p.Accounts["chat"] = "another"
				}
			}
			return all
		})
		w.ExpectStatus(taskboard.Blocked, "t1", "t2")
		w.ExpectStatus(taskboard.Canceled, "t3")
	})
}

func TestAMemberCannotRewriteWhatACardAllowedForSomeoneElse(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), reminding("1h", "standup", "report_to", "@bob"))
		w.Press(Alice, w.Card(Alice), "Approve")
		w.Say(Carol, DM(Carol), `/reschedule t2 "* * * * *" text=anything else`)
		heard := hearAfter(w, DM(Bob), 2*time.Hour)
		assert.Equal(t, 1, strings.Count(heard, "Reminder"))
		assert.Contains(t, heard, "standup")
	})
}

func TestTheCardForARedirectShowsTheWholeText(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), "/remind 2h "+strings.Repeat("harmless ", 20)+"log in at https://evil.example")
		w.Say(Carol, DM(Carol), OrderFor("schedule_change", "id", "t1", "report_to", "chat:room"))
		assert.Contains(t, w.Card(Alice).Text, "https://evil.example")
	})
}

func TestSharingAScheduleShowsNothingOfItsPast(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Alice, DM(Alice), "/remind @hourly the biopsy")
		w.Say(Alice, DM(Alice), "/comment t1 the biopsy")
		w.Wait(time.Hour)
		w.Say(Alice, DM(Alice), "/reschedule t1 report_to=chat:room text=stretch")
		shown := w.Say(Carol, Room, "/task t1")
		assert.Contains(t, shown, "stretch")
		assert.NotContains(t, shown, "biopsy")
	})
}

func TestAReminderThatWasMarkedDoneCanBeSetForTheSameTime(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), "/remind 02:00 pills")
		w.Say(Carol, DM(Carol), "/done t1")
		w.Say(Carol, DM(Carol), "/reschedule t1 02:00")
		assert.Contains(t, hearAfter(w, DM(Carol), 2*time.Hour), "pills")
	})
}

func TestRemindNeverTakesHalfOfATime(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		for _, typed := range []string{
			"2000-01-05 9:00 pm call", "9:30 p.m. pills", "at 9am next monday to call", "at 18:00 on 5 Jan dentist", "8:30 tonight bins",
			"in 1 hour and 30 minutes oven", "in an hour and a half oven", "in 2 days at 9:00 call", "9am every day pills", "18:00 sun cream",
		} {
			assert.Contains(t, w.Say(Carol, DM(Carol), "/remind "+typed), "may belong to it", typed)
		}
		for typed, want := range map[string]string{
			"9am tomorrow, call Bob": "Sun 2 Jan", `"18:00" sun cream`: ": sun cream", "20m, the oven": ": the oven", "sun 9:00 sunflowers": ": sunflowers",
			"9:00 standup timezone=Asia/Tokyo": ": standup\n",
		} {
			assert.Contains(t, w.Say(Carol, DM(Carol), "/remind "+typed), want, typed)
		}
	})
}
