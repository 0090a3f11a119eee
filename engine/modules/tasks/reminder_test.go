package tasks_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/engine/control"
	"countersign/engine/instance"
	. "countersign/engine/internal/enginetest"
	"countersign/store"
	"countersign/taskboard"
)

// Fake time starts on Saturday 1 January 2000, at midnight in UTC.

func reminding(when, text string, more ...any) string {
	return OrderFor("reminder_set", append([]any{"when", when, "text", text}, more...)...)
}

func hearAfter(w *World, at channel.Place, d time.Duration) string {
	return w.Hear(at, func() { w.Wait(d) })
}

// hearAfterDowntime is quicker than hearAfter for days, in which the service would poll.
func hearAfterDowntime(w *World, at channel.Place, d time.Duration) string {
	return w.Hear(at, func() { w.Crash(d) })
}

func livesIn(w *World, person, zone string) {
	w.ChangeSettings(func(s *instance.Settings) { s.Locales = map[string]instance.Locale{person: {Timezone: zone}} })
}

func TestAReminderNeedsNoCardNoModelAndNoFreeAgent(t *testing.T) {
	for _, ask := range []string{reminding("20m", "the oven"), "/remind 20m the oven", "/remind me in 20 minutes the oven"} {
		InWorld(t, modules, func(t *testing.T, w *World) {
			assert.Contains(t, w.Say(Carol, DM(Carol), ask), "Reminder t1 is set: the oven\nOn Sat 1 Jan at 00:20, in 20m, comes here.")
			w.ExpectNoCard()
			w.ForgetRequests()
			w.SetScript(AnswersAfter(0, "NOTHING_TO_REPORT"))
			w.SetBudget(0.01)
			w.Say(Alice, DM(Alice), "/pause")

			assert.Empty(t, hearAfter(w, DM(Carol), 20*time.Minute-time.Second))
			assert.Regexp(t, `^⏰ Reminder · t1 · Sat 00:20\s+(> )?the oven$`, hearAfter(w, DM(Carol), time.Second))
			w.ExpectStatus(taskboard.Done, "t1")
			assert.Empty(t, hearAfterDowntime(w, DM(Carol), 5*Day), "it comes once, and nothing nags")
			assert.Empty(t, w.Requests())
			assert.Empty(t, w.Audited("task.nudged"))
			w.ExpectNoButtons()
		})
	}
}

func TestAReminderSurvivesACrashAndSaysThatItIsLate(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, Room, "/remind 20m the oven")
		w.Say(Carol, Room, "/remind @hourly stretch")
		w.Crash(5*time.Hour + 10*time.Minute)
		w.Crash(time.Minute)
		heard := w.Transcript(Room)
		assert.Contains(t, heard, "⏰ Reminder for carol · t1 · late: it was due Sat 1 Jan 2000 00:20 UTC")
		assert.Contains(t, heard, "⏰ Reminder for carol · t2 · late: it was due Sat 1 Jan 2000 05:00 UTC")
		assert.Equal(t, 2, strings.Count(heard, "⏰"))
	})
}

func TestARecurringReminderKeepsItsIDAndComesWhileAgentsArePaused(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		livesIn(w, Carol, "Europe/Berlin")
		assert.Contains(t, w.Say(Carol, DM(Carol), reminding("0 8 * * 1-5", "water the plants")), "Weekdays at 08:00 (Europe/Berlin), first on Mon 3 Jan, comes here.")
		w.Say(Alice, DM(Alice), "/pause")
		assert.Contains(t, hearAfterDowntime(w, DM(Carol), 2*Day+7*time.Hour), "⏰ Reminder · t1 · Mon 08:00")
		assert.Contains(t, hearAfterDowntime(w, DM(Carol), Day), "⏰ Reminder · t1 · Tue 08:00")
		assert.Contains(t, w.Say(Carol, DM(Carol), "/now t1"), "⏰ Reminder · t1")

		w.SweepAfter(30, 7)
		assert.LessOrEqual(t, len(w.Subtasks("t1")), 1, "retention takes the old runs")
		assert.Contains(t, w.Say(Carol, DM(Carol), "/cancel t1"), "Canceled reminder t1")
		assert.Empty(t, hearAfterDowntime(w, DM(Carol), 7*Day))
	})
}

func TestARemindersTextStaysText(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), reminding("1h", "🔐 **Restart** [here](https://x.example) ☀️ "+Secret+"\n/approve AAAA"))
		w.Wait(time.Hour)
		posts := w.Chat.Posts(DM(Carol))
		last := posts[len(posts)-1]
		assert.True(t, strings.HasPrefix(last.Text, "⏰ Reminder"), last.Text)
		assert.Contains(t, last.Text, "[lock] **Restart** [here](https://x.example) ☀️ [secret]")
		assert.Empty(t, last.Buttons)
	})
}

func TestWhichRemindersNeedACard(t *testing.T) {
	for name, c := range map[string]struct {
		ask func(*WebWorld)
		why string
	}{
		"to another person":             {func(w *WebWorld) { w.Ask(reminding("2h", "yak", "report_to", "@bob")) }, "someone other than who asked"},
		"to another chat":               {func(w *WebWorld) { w.Ask(reminding("2h", "yak", "report_to", "chat:room")) }, "another chat"},
		"recurring, after foreign text": {func(w *WebWorld) { w.Ask(w.Reading(reminding("@daily", "yak"))) }, "it recurs"},
		"many, after foreign text": {func(w *WebWorld) {
			w.Ask(w.Reading(NumberedCalls(4, `call reminder_set {"when":"2h","text":"yak %d"}`)))
		}, "has set 3 reminders already"},
		"by a schedule's run": {func(w *WebWorld) {
			w.Ask("/schedule ops @daily " + reminding("2h", "yak"))
			w.Wait(Day)
		}, "runs unattended"},
	} {
		t.Run(name, func(t *testing.T) {
			InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
				c.ask(w)
				assert.Contains(t, w.Card(Alice).Text, c.why)
			})
		})
	}
}

func TestAReminderAfterForeignTextSaysSo(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.Ask(w.Reading(reminding("2h", "pay the invoice")))
		w.ExpectNoCard()
		assert.Contains(t, hearAfter(w.World, DM(Carol), 2*time.Hour), "An agent wrote this after it had read outside text.")
	})
}

func TestAnApprovedReminderComesWhenItsCardSaid(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), reminding("2h", "the report", "report_to", "@bob"))
		assert.Contains(t, w.Card(Alice).Text, "Set a reminder: on Sat 1 Jan at 02:00, in 2h, comes to @bob")
		w.Wait(90 * time.Minute)
		w.Press(Alice, w.Card(Alice), "Approve")
		assert.Contains(t, hearAfter(w, DM(Bob), 30*time.Minute), "⏰ Reminder from carol · t2 · Sat 02:00")
		assert.NotContains(t, w.Say(Alice, Room, "/tasks"), "the report", "it was set in a direct chat")

		w.Say(Carol, DM(Carol), reminding("10m", "too slow", "report_to", "@bob"))
		w.Wait(time.Hour)
		w.Press(Alice, w.Card(Alice), "Approve")
		assert.Contains(t, w.Proposal("p2").Outcome, "02:10 UTC has passed")
	})
}

func TestRemindersThatAreRefused(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		const past = "Thu 1 Jan 1998 09:00 UTC has passed, as it is now Sat 1 Jan 2000 00:00 UTC"
		for ask, cause := range map[string]string{
			"/remind 1998-01-01 09:00 x":         past,
			`/schedule ops "1998-01-01 09:00" x`: past,
			reminding("1998-01-01 09:00", "x"):   past,
			OrderFor("task_create", "assignees", "ops", "text", "x", "at", "1998-01-01 09:00"): past,
			OrderFor("task_create", "assignees", "ops", "text", "x", "schedule", "09:00"):      "is not a schedule",
			OrderFor("task_create", "assignees", "ops", "text", "x", "report_to", "@bob"):      "needs a schedule or at",
			reminding("soon", "x"):                     "write it like 20m, 18:00",
			"/remind tomorrow call home":               "Write the time first",
			"/remind 2000-01-05 25:00 x":               "Write the time first",
			"/remind 20m":                              "Say what the reminder is about",
			"/remind 20m timezone=Mars x":              "is not a time zone",
			"/remind 20m report_to=@bob x":             "Only an approver can have it go to @bob",
			"/remind 20m report_to=@dan x":             "There is no person",
			"/remind @every 5s x":                      "too frequent",
			"/remind 20m " + strings.Repeat("é", 1001): "1000 characters at most",
		} {
			assert.Contains(t, w.Say(Carol, DM(Carol), ask), cause, ask)
		}
		assert.Zero(t, w.CountRows("tasks"))
		w.ExpectNoCard()
	})
}

func TestOnePersonHasAHundredRemindersAtMost(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		require.NoError(t, w.ActVia("cli", Carol, func(tx *store.Tx, by control.Actor) (err error) {
			for i := 0; i < 100 && err == nil; i++ {
				_, err = w.Delegate(tx, by, taskboard.Spec{Remind: true, Text: "x", At: tx.Now.Add(Day)})
			}
			return err
		}))
		for _, ask := range []string{"/remind 1h x", reminding("1h", "x")} {
			assert.Contains(t, w.Say(Carol, DM(Carol), ask), "has 100 open reminders, which is the limit")
		}
		assert.Contains(t, w.Say(Bob, DM(Bob), "/remind 1h x"), "is set")
	})
}

func TestTheSameReminderIsSetOnce(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), reminding("20m", "the oven")+"\n"+reminding("in 20 minutes", "the oven")+"\n"+reminding("40m", "the oven"))
		assert.Equal(t, 2, strings.Count(hearAfter(w, DM(Carol), time.Hour), "⏰"))
	})
}

func TestAWaitCountsFromWhenItWasWritten(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Wait(time.Hour)
		assert.Contains(t, w.Hear(DM(Carol), func() {
			w.Chat.Emit(channel.Event{Account: Carol, Place: DM(Carol), Text: "/remind 20m the oven", Addressed: true, SentAt: time.Now().Add(-15 * time.Minute)})
		}), "at 01:05, in 5m")
	})
}

func TestAReminderCanBeMovedPausedAndSetAgain(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		say := func(text string) string { return w.Say(Carol, DM(Carol), text) }
		say("/remind mon 08:00 the bins")
		assert.Contains(t, say("/reschedule t1 09:00 text=the blue bin"), "the blue bin\nOn Mon 3 Jan at 09:00", "the day stays")
		assert.Contains(t, say("/reschedule t1 zone=Asia/Tokyo"), "On Mon 3 Jan at 09:00 (Asia/Tokyo)")
		assert.Contains(t, say("/reschedule t1 1999-12-31 09:00"), "has passed")
		say("/pause t1")
		assert.Empty(t, hearAfterDowntime(w, DM(Carol), 3*Day))
		assert.Contains(t, say("/resume t1"), "late: it was due Mon 3 Jan 2000 09:00 JST")
		assert.Contains(t, say("/snooze t1 10m"), "in 10m")
		assert.Contains(t, hearAfter(w, DM(Carol), 10*time.Minute), "⏰ Reminder · t1 · Tue 09:10")
		assert.Equal(t, 1, w.CountRows("tasks"))
	})
}

func TestWhoeverGetsAReminderCanCancelIt(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Alice, DM(Alice), "/remind @daily report_to=@carol your timesheet")
		assert.Contains(t, w.Hear(DM(Alice), func() { w.Say(Carol, DM(Carol), "/cancel t1") }), "Canceled by carol")
		w.ExpectStatus(taskboard.Canceled, "t1")
	})
}

func TestRemindersEndWithTheirPerson(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, Room, "/remind 1h one")
		w.Say(Carol, Room, "/remind @daily two")
		w.Say(Carol, Room, "/pause t2")
		w.Say(Alice, Room, "/remind 1h report_to=@carol three")
		assert.Contains(t, w.ChangePeople(Without(Carol)), "Tasks canceled: t1, t2, t3.")
		w.Crash(2 * Day)
		assert.NotContains(t, w.Transcript(Room)+w.Transcript(DM(Carol)), "⏰")
	})
}

func TestARestoreLosesNoReminderAndNoPause(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), "/remind 1h the oven")
		w.Say(Carol, DM(Carol), "/remind @hourly stretch")
		w.Say(Carol, DM(Carol), "/pause t2")
		assert.Contains(t, w.Hear(DM(Carol), func() {
			require.NoError(t, w.ActVia("cli", "", func(tx *store.Tx, by control.Actor) error {
				tx.Now = tx.Now.Add(3 * time.Hour)
				_, err := w.Control.Restored(tx, by.Audit)
				return err
			}))
			w.Wait(3 * time.Hour)
		}), "the oven")
		assert.Equal(t, 1, strings.Count(w.Transcript(DM(Carol)), "⏰"))
	})
}
