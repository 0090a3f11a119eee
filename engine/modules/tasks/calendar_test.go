package tasks_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/instance"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/module"
	"countersign/engine/modules/runbook"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/storetest"
	"countersign/taskboard"
)

const (
	minute  = "2006-01-02 15:04"
	newYork = "timezone: America/New_York"
	berlin  = "timezone: Europe/Berlin"
)

func utc(w *World, at string) time.Time {
	parsed, err := time.Parse(minute, at)
	require.NoError(w.T, err)
	return parsed
}

// downUntil restarts the instance at a time in UTC, and upUntil keeps it running until then.
func downUntil(w *World, at string) { w.Crash(time.Until(utc(w, at))) }
func upUntil(w *World, at string)   { w.Wait(time.Until(utc(w, at))) }

// runs returns a schedule's runs as their times in UTC, each with the reason if it was skipped.
func runs(w *World, id string) (all []string) {
	children, err := taskboard.Children(w.DB, id, 1000)
	require.NoError(w.T, err)
	for _, run := range children {
		line := run.ScheduledFor.UTC().Format(minute)
		if run.Status == taskboard.Canceled {
			line += " " + run.Result
		}
		if run.Late {
			line += " late"
		}
		all = append(all, line)
	}
	return all
}

func nextRun(w *World, id string) string { return w.Task(id).DueAt.UTC().Format(minute) }

func putCalendar(w *World, name string, lines ...string) {
	dir := string(w.Settings().Calendars)
	require.NoError(w.T, os.MkdirAll(dir, 0o700))
	require.NoError(w.T, os.WriteFile(filepath.Join(dir, name+".toml"), []byte(strings.Join(lines, "\n")), 0o600))
	w.DB.WakeAll()
	w.Wait(3 * time.Second)
}

func TestEveryMinuteOverAHolidayAndAWeekend(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		downUntil(w, "2026-11-25 20:57")
		w.WatchTaskFiles("watch", TaskFile("look", "schedule: * * * * *", "only_when_open: nyse", newYork))
		upUntil(w, "2026-11-25 21:01")
		said, rows := w.Transcript(DM(Alice)), w.CountRows("audit")
		assert.Equal(t, "2026-11-27 14:30", nextRun(w, "watch"))
		upUntil(w, "2026-11-27 14:29")
		assert.Equal(t, []string{"2026-11-25 20:58", "2026-11-25 20:59",
			"2026-11-25 21:00 skipped: NYSE is closed (Thanksgiving Day); no run until Fri 27 Nov 2026 09:30 EST"}, runs(w, "watch"))
		assert.Len(t, w.Requests(), 2)
		assert.Equal(t, said, w.Transcript(DM(Alice)))
		assert.Equal(t, rows, w.CountRows("audit"))

		downUntil(w, "2026-11-27 17:58")
		upUntil(w, "2026-11-28 12:00")
		downUntil(w, "2026-11-29 12:00")
		upUntil(w, "2026-11-30 14:30")
		assert.Equal(t, []string{"2026-11-27 17:58", "2026-11-27 17:59",
			"2026-11-27 18:00 skipped: NYSE is closed (early close); no run until Mon 30 Nov 2026 09:30 EST", "2026-11-30 14:30"}, runs(w, "watch")[3:])
		assert.Len(t, w.Audited("task.skipped"), 2)
		assert.Contains(t, w.Say(Alice, DM(Alice), "/task watch"), "Thanksgiving Day")
	})
}

func TestTheWeeksInWhichNewYorkAndEuropeDiffer(t *testing.T) {
	for start, want := range map[string][]string{
		// 15:00 in Berlin is before the opening, and 21:00 before the close, unless only New York has summer time.
		"2027-03-11 23:00": {"2027-03-12 14:00 skipped", "2027-03-12 20:00", "2027-03-13 14:00 skipped", "2027-03-15 14:00", "2027-03-15 20:00 skipped"},
		"2027-11-04 23:00": {"2027-11-05 14:00", "2027-11-05 20:00 skipped", "2027-11-08 20:00"},
	} {
		InWorld(t, modules, func(t *testing.T, w *World) {
			downUntil(w, start)
			w.WatchTaskFiles("watch", TaskFile("look", "schedule: 0 15,21 * * *", "only_when_open: NYSE", berlin))
			w.Wait(4 * Day)
			var got []string
			for _, run := range runs(w, "watch") {
				before, _, _ := strings.Cut(run, ": ")
				got = append(got, before)
			}
			assert.Equal(t, want, got)
		})
	}
}

func TestOpenDaysGoByTheDateInTheTasksZone(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		downUntil(w, "2026-11-25 00:00")
		w.WatchTaskFiles("tokyo", TaskFile("brief", "schedule: 0 8 * * *", "only_on_open_days: NYSE", "timezone: Asia/Tokyo"),
			"close", TaskFile("sum up", "schedule: 0 18 * * 1-5", "only_on_open_days: NYSE", newYork))
		upUntil(w, "2026-11-30 00:00")
		assert.Equal(t, []string{"2026-11-25 23:00 skipped: NYSE is closed (Thanksgiving Day); no run until Fri 27 Nov 2026 08:00 JST", "2026-11-26 23:00",
			"2026-11-27 23:00 skipped: NYSE is closed; no run until Mon 30 Nov 2026 08:00 JST", "2026-11-29 23:00"}, runs(w, "tokyo"))
		assert.Len(t, runs(w, "close"), 3)
		assert.Equal(t, "2026-11-27 23:00", runs(w, "close")[2], "a day that closes early is open")
		assert.Contains(t, w.Say(Alice, DM(Alice), "/schedules"), "only on days when NYSE is open, next on Mon 30 Nov")
	})
}

func TestAMissedRunIsMadeUpOnlyWhileOpen(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		downUntil(w, "2027-01-08 12:00")
		w.WatchTaskFiles("hours", TaskFile("look", "schedule: 0 15 * * *", "only_when_open: LSE"),
			"days", TaskFile("look", "schedule: 0 15 * * *", "only_on_open_days: LSE"),
			"strict", TaskFile("look", "schedule: 0 15 * * *", "only_on_open_days: LSE", "catch_up: false"))
		downUntil(w, "2027-01-08 17:00")
		assert.Equal(t, []string{"2027-01-08 15:00 skipped: it was due 2h ago, and now LSE is closed"}, runs(w, "hours"))
		assert.Equal(t, []string{"2027-01-08 15:00 late"}, runs(w, "days"))
		assert.Contains(t, runs(w, "strict")[0], "catch_up")
		downUntil(w, "2027-01-18 09:00")
		assert.Equal(t, "2027-01-15 15:00 late", runs(w, "hours")[2], "Friday's is the latest that was allowed")
		assert.Equal(t, "2027-01-18 15:00", nextRun(w, "hours"))
		assert.Len(t, w.Requests(), 3)
	})
}

func TestAnIntervalWaitsForTheOpening(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		downUntil(w, "2027-01-08 15:10")
		w.WatchTaskFiles("hours", TaskFile("look", "schedule: @every 50m", "only_when_open: LSE"),
			"days", TaskFile("look", "schedule: @every 24h", "only_on_open_days: LSE"))
		upUntil(w, "2027-01-09 20:00")
		downUntil(w, "2027-01-10 07:00")
		upUntil(w, "2027-01-11 09:00")
		assert.Equal(t, []string{"2027-01-08 16:00", "2027-01-08 16:50 skipped: LSE is closed; no run until Mon 11 Jan 2027 08:00 UTC",
			"2027-01-11 08:00", "2027-01-11 08:50"}, runs(w, "hours"))
		assert.Equal(t, "2027-01-11 15:10", nextRun(w, "days"))
	})
}

func TestWhatAPersonAsksForRunsWhileClosed(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		downUntil(w, "2027-01-09 12:00")
		assert.Contains(t, w.Say(Carol, DM(Carol), `/schedule ops,research "0 10 * * *" only_when_open=xlon compare`),
			"Every day at 10:00, only while LSE is open, first on Mon 11 Jan")
		w.Say(Carol, DM(Carol), "/now t1")
		assert.Len(t, w.Requests(), 2)
		assert.Equal(t, "2027-01-11 10:00", nextRun(w, "t1"))

		w.WatchTaskFiles("once", TaskFile("look", "at: 2027-01-11 10:00", "only_when_open: LSE"), "missed", TaskFile("look", "at: 2027-01-08 10:00", "only_when_open: LSE"))
		assert.Equal(t, "skipped: it was due 1d 2h ago, and now LSE is closed", w.Task("missed").Result)
		w.Say(Alice, DM(Alice), "/now once")
		w.Say(Alice, DM(Alice), "/reopen missed")
		w.ExpectStatus(taskboard.Done, "once", "missed")
	})
}

func TestTimesThatNeverComeAreRefused(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		downUntil(w, "2027-01-09 12:00")
		say := func(text string) string { return w.Say(Carol, DM(Carol), text) }
		refused := say(`/schedule ops "0 8 * * *" timezone=Europe/Berlin only_when_open=NYSE brief`)
		assert.Contains(t, refused, "never comes while NYSE is open; it is open on weekdays from 09:30 to 16:00 (America/New_York), which is 15:30 to 22:00 (Europe/Berlin)")
		assert.Contains(t, refused, "only_on_open_days")
		assert.Contains(t, say(`/schedule ops "30 16 * * *" timezone=Europe/London only_when_open=LSE x`), "never comes", "the closing minute is closed")
		assert.Contains(t, say(`/schedule ops "0 9 * * 6" only_on_open_days=LSE x`), "it is open on weekdays, so choose")
		assert.Contains(t, say(`/schedule ops "0 9 25 12 *" only_on_open_days=LSE x`), "only when LSE is closed for a holiday")
		assert.Contains(t, say(`/remind 2027-03-26 10:00 only_when_open=LSE x`), "LSE is closed (Good Friday) on Fri 26 Mar 2027")
		assert.Contains(t, say(`/remind 2031-03-26 10:00 only_when_open=LSE x`), "ends on 2030-12-31")
		assert.Contains(t, say(`/schedule ops "0 9 * * *" only_when_open=../countersign.toml x`), "is not the name of a calendar")
		assert.Zero(t, w.CountRows("tasks"))

		say(`/schedule ops "0 9 * * *" only_when_open=LSE x`)
		assert.Contains(t, say("/reschedule t1 05:00"), "never comes")
		assert.Contains(t, say(changing("t1", "when", "05:00")), "never comes")
		assert.Contains(t, say("/reschedule t1 07:00"), "first on Tue 30 Mar, reports here.\n⚠️ Because of summer time, LSE is open at that time for only a part of the year")
		assert.Contains(t, say("/reschedule t1 13:00"), "only while LSE is open, first on Mon 11 Jan")
		say("/pause t1")
		assert.Contains(t, say("/resume t1"), "on Mon 11 Jan")
		say("/cancel t1")
		say("/reopen t1")
		assert.Equal(t, "2027-01-11 13:00", nextRun(w, "t1"))
	})
}

func TestATaskIsCheckedWhenItsBlockerIsDone(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		downUntil(w, "2027-01-08 09:00")
		w.WatchTaskFiles("first", TaskFile("prepare", "assignee: @carol"),
			"once", TaskFile("look", "at: 2027-01-08 10:00", "only_when_open: LSE", "blocked_by: first"),
			"daily", TaskFile("look", "schedule: 0 10 * * *", "only_when_open: LSE", "blocked_by: first"))
		upUntil(w, "2027-01-08 20:00")
		w.Say(Carol, DM(Carol), "/done first")
		assert.Equal(t, "skipped: LSE is closed", w.Task("once").Result)
		assert.Equal(t, "2027-01-11 10:00", nextRun(w, "daily"))
		assert.Empty(t, w.Requests())
	})
}

func TestACalendarThatRunsOutPausesItsTasksUntilItIsExtended(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		downUntil(w, "2027-12-30 12:00")
		putCalendar(w, "office", `timezone = "UTC"`, "until = 2027-12-31")
		w.WatchTaskFiles("daily", TaskFile("look", "schedule: 0 8 * * *", "only_when_open: office"))
		upUntil(w, "2028-01-02 12:00")
		w.Crash(0)
		upUntil(w, "2028-01-04 12:00")
		told := w.Transcript(DM(Alice))
		assert.Equal(t, 1, strings.Count(told, "⚠️"), told)
		assert.Contains(t, told, "The task daily is paused\nThe calendar office covers no day after 2027-12-31; add the coming closed days to calendars/office.toml")
		assert.Contains(t, w.Say(Alice, DM(Alice), "/schedules"), "paused until its calendar is mended")
		assert.Contains(t, w.Say(Alice, DM(Alice), "/resume daily"), "cannot go on yet: the calendar office covers no day after")
		assert.Equal(t, []string{"2027-12-31 08:00"}, runs(w, "daily"))
		waiting, err := taskboard.CountAwaitingPeople(w.DB)
		require.NoError(t, err)
		assert.Equal(t, 1, waiting)

		putCalendar(w, "office", `timezone = "UTC"`, "until = 2028-01-03")
		assert.Len(t, runs(w, "daily"), 1, "today is still not covered")
		putCalendar(w, "office", `timezone = "UTC"`, "until = 2028-12-31")
		assert.Equal(t, "2028-01-04 08:00 late", runs(w, "daily")[2])
		assert.Equal(t, "2028-01-05 08:00", nextRun(w, "daily"))
		assert.Len(t, w.Audited("task.resumed"), 1)
	})
}

func TestTheBuiltInCalendarsRunOutToo(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		downUntil(w, "2030-12-31 09:00")
		w.WatchTaskFiles("daily", TaskFile("look", "schedule: 0 10 * * *", "only_when_open: LSE"))
		upUntil(w, "2031-01-03 12:00")
		assert.Len(t, w.Requests(), 1)
		assert.Equal(t, 1, strings.Count(w.Transcript(DM(Alice)), "LSE covers no day after 2030-12-31; update Countersign"))
		saveFile(w, "daily", TaskFile("look", "schedule: 0 10 * * *"))
		assert.Equal(t, "2031-01-04 10:00", nextRun(w, "daily"))
	})
}

func TestEditsOfACalendarFileTakeEffect(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		const head = "timezone = 'UTC'\nuntil = 2027-12-31\n"
		downUntil(w, "2027-01-04 12:00")
		w.WatchTaskFiles("a", TaskFile("look", "schedule: 0 8,14 * * *", "only_when_open: office"),
			"b", TaskFile("look", "at: 2027-01-06 08:00", "only_on_open_days: office"))
		assert.Contains(t, w.Transcript(DM(Alice)), "there is no calendar office")
		putCalendar(w, "office", head, "[closed]", "2027-01-04 = 'Stocktaking'", "2027-01-05 = 'Stocktaking'")
		assert.Equal(t, "2027-01-06 08:00", nextRun(w, "a"))
		upUntil(w, "2027-01-05 12:00")
		putCalendar(w, "office", head)
		assert.Equal(t, "2027-01-05 14:00", nextRun(w, "a"))

		told := w.Hear(DM(Alice), func() {
			putCalendar(w, "office", head, "[closed]", "2027-02-30 = 'x'")
			w.Crash(time.Hour)
		})
		assert.Equal(t, 1, strings.Count(told, "⚠️"), told)
		assert.Regexp(t, `2 tasks are paused: a, b\n.*office\.toml:5: closed.2027-02-30 is not a date`, told)
		w.Say(Alice, DM(Alice), "/pause a")
		putCalendar(w, "office", head)
		assert.Equal(t, "alice", w.Task("a").PausedBy, "a person's pause outlasts the calendar's")
		upUntil(w, "2027-01-06 09:00")
		w.ExpectStatus(taskboard.Done, "b")
		assert.Len(t, w.Requests(), 1)
	})
}

func TestSkipsNeitherCountAsFailuresNorEndARowOfThem(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		downUntil(w, "2027-01-04 00:00")
		w.WatchTaskFiles("a", TaskFile("look", "schedule: 0 10,20 * * *", "only_when_open: LSE"))
		upUntil(w, "2027-01-08 00:00")
		w.ExpectStatus(taskboard.Todo, "a")
		w.SetScript(BreaksDown)
		upUntil(w, "2027-01-12 00:00")
		w.ExpectStatus(taskboard.Todo, "a")
		upUntil(w, "2027-01-13 00:00")
		assert.Contains(t, w.Task("a").Result, "its last 3 runs failed")
	})
}

func TestARestoredBackupMakesUpNothingForAPausedTask(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		downUntil(w, "2027-12-31 12:00")
		putCalendar(w, "office", `timezone = "UTC"`, "until = 2027-12-31")
		w.WatchTaskFiles("daily", TaskFile("look", "schedule: 0 8 * * *", "only_when_open: office"))
		upUntil(w, "2028-01-04 12:00")
		require.NoError(t, w.DB.Write(t.Context(), func(tx *store.Tx) error {
			_, _, err := taskboard.Restored(tx, audit.System("restore"))
			return err
		}))
		putCalendar(w, "office", `timezone = "UTC"`, "until = 2028-12-31")
		assert.Empty(t, runs(w, "daily"))
		assert.Equal(t, "2028-01-05 08:00", nextRun(w, "daily"))
	})
}

func TestMaxDataAgeReachesRunsAndParts(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.WatchTaskFiles("both", TaskFile("look", "schedule: 0 8 * * *", "assignee: [ops, research]", "max_data_age: 1h"))
		saveFile(w, "both", TaskFile("look again", "schedule: 0 8 * * *", "assignee: [ops, research]", "max_data_age: 15m", "catch_up: 2h"))
		w.Wait(9 * time.Hour)
		run := w.Subtasks("both")[0]
		parts := w.Subtasks(run.ID)
		require.Len(t, parts, 2)
		for _, task := range append(parts, run) {
			assert.Equal(t, 15*time.Minute, task.MaxDataAge, task.ID)
		}
		assert.Contains(t, w.Say(Alice, DM(Alice), "/task both"), "Catch up: if at most 2h late\nMax data age: 15m")
		changed, err := run.Changed(taskboard.Change{When: "0 9 * * *", Text: "other"}, time.Now())
		require.NoError(t, err)
		assert.Equal(t, 15*time.Minute, changed.MaxDataAge)
	})
}

func TestARunbookTaskKeepsToItsCalendar(t *testing.T) {
	InWorld(t, append(module.Set{runbook.Module{}}, modules...), func(t *testing.T, w *World) {
		w.ChangeSettings(func(s *instance.Settings) {
			SetTable(s, runbook.Config{"hello": {Command: []string{"/bin/echo", "hello"}}})
		})
		downUntil(w, "2027-01-09 09:00")
		w.WatchTaskFiles("job", TaskFile("", "run: hello", "schedule: 0 10 * * *", "only_when_open: LSE"))
		upUntil(w, "2027-01-11 09:59")
		w.ExpectNoCard()
		assert.Len(t, runs(w, "job"), 1)
		w.Wait(time.Minute)
		assert.Contains(t, w.Card(Alice).Text, "hello")
	})
}

func TestAClockSetBackKeepsToTheCalendar(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		downUntil(w, "2027-01-09 09:00")
		w.WatchTaskFiles("job", TaskFile("look", "schedule: 0 10 * * *", "only_when_open: LSE"))
		const year = 365 * Day
		storetest.Write(t, w.DB, func(tx *store.Tx) error {
			require.NoError(t, tx.Exec(`UPDATE tasks SET due_at = due_at + ?1, scheduled_for = scheduled_for + ?1`, year.Milliseconds()))
			return taskboard.ClockJumped(tx, -year)
		})
		w.Wait(time.Second)
		assert.Equal(t, "2027-01-11 10:00", nextRun(w, "job"))
	})
}

func TestAShortIntervalKeepsItsBeatThroughClosedDays(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		downUntil(w, "2027-01-09 22:10")
		w.WatchTaskFiles("often", TaskFile("look", "schedule: @every 30m", "only_on_open_days: LSE"),
			"twice", TaskFile("look", "schedule: @every 12h", "only_on_open_days: LSE"),
			"weekly", TaskFile("look", "schedule: @every 168h", "only_on_open_days: LSE"))
		assert.Equal(t, "2027-01-11 00:10", nextRun(w, "often"))
		assert.Equal(t, "2027-01-11 10:10", nextRun(w, "twice"))
		assert.Equal(t, "2027-01-18 22:10", nextRun(w, "weekly"))
	})
}

func TestAnAgentCanKeepATaskOrAReminderToACalendar(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		downUntil(w, "2027-01-09 12:00")
		say := func(text string) string { return w.Say(Carol, DM(Carol), text) }
		creating := func(pairs ...any) string {
			return OrderFor("task_create", append([]any{"assignees", "ops", "text", "sum up"}, pairs...)...)
		}
		assert.Contains(t, say(creating("schedule", "0 18 * * 6", "only_on_open_days", "NYSE")), "never comes while NYSE is open")
		assert.Contains(t, say(creating("schedule", "0 18 * * *", "only_on_open_days", "Tokyo")), "there is no calendar tokyo")
		assert.Contains(t, say(creating("only_on_open_days", "NYSE")), "needs a schedule or at")
		assert.Contains(t, say(reminding("0 9 * * *", "x", "only_on_open_days", "LSE", "only_when_open", "LSE")), "not both")
		w.ExpectNoCard()

		say(creating("schedule", "0 18 * * *", "only_on_open_days", "xnys"))
		card := w.Card(Alice)
		assert.Contains(t, card.Text, "every day at 18:00, only on days when NYSE is open, first on Mon 11 Jan")
		w.Press(Alice, card, "Approve")
		timed, err := taskboard.Timed(w.DB, Carol, 1)
		require.NoError(t, err)
		id := timed[0].ID
		assert.Equal(t, "2027-01-11 18:00", nextRun(w, id))

		assert.Contains(t, say(changing(id, "only_when_open", "LSE")), "never comes while LSE is open")
		assert.Contains(t, say(changing(id, "when", "19:00")), "at 19:00, only on days when NYSE is open")
		say(changing(id, "only_on_open_days", "none"))
		card = w.Card(Alice)
		assert.Contains(t, card.Text, "Until now: every day at 19:00, only on days when NYSE is open")
		assert.Equal(t, "2027-01-11 19:00", nextRun(w, id), "it would run more often, so it waits for the card")
		w.Press(Alice, card, "Approve")
		assert.Equal(t, "2027-01-09 19:00", nextRun(w, id))
		assert.Contains(t, say(changing(id, "only_when_open", "NYSE")), "only while NYSE is open, first on Mon 11 Jan")
		assert.Equal(t, 2, w.CountRows("audit WHERE action = 'task.rescheduled' AND detail ->> '$.to.calendar' = 'NYSE'"))

		assert.Contains(t, say(reminding("0 9 * * *", "stand-up", "only_when_open", "LSE")), "only while LSE is open, first on Mon 11 Jan")
		both := say(reminding("0 9 * * *", "look", "only_on_open_days", "LSE") + "\n" + reminding("0 9 * * *", "look", "only_on_open_days", "XETR"))
		assert.Contains(t, both, "only on days when XETR is open", "another calendar makes it no repeat")
	})
}
