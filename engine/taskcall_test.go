package engine_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/control"
	"countersign/engine/instance"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/module"
	"countersign/engine/modules/runbook"
	"countersign/engine/modules/tasks"
	"countersign/store"
	"countersign/taskboard"
)

// A runbookWorld has the runbooks restart and status, which log each call, and quiet and broken.
type runbookWorld struct {
	*World
	log string
}

func inRunbookWorld(t *testing.T, rule approvals.Rule, test func(*testing.T, runbookWorld)) {
	InWorld(t, module.Set{tasks.Module{}, runbook.Module{}}, func(t *testing.T, w *World) {
		log := filepath.Join(t.TempDir(), "log")
		logging := runbook.Runbook{
			Command: []string{"/bin/sh", "-c", `echo "$1" >>"$0"; echo "$1 is up"`, log, "{service}"},
			Params:  map[string]runbook.Param{"service": {OneOf: []string{"nginx", "checkout"}}},
		}
		reading := logging
		reading.ReadOnly = true
		w.ChangeSettings(func(s *instance.Settings) {
			SetTable(s, runbook.Config{
				"restart": logging, "status": reading, "quiet": {Command: []string{"/bin/true"}},
				"broken": {Command: []string{"/bin/sh", "-c", "echo no disk; exit 3"}},
			})
			s.Policy = approvals.Policy{"runbook_restart": rule, "runbook_quiet": rule, "runbook_broken": rule}
		})
		test(t, runbookWorld{w, log})
	})
}

func (w runbookWorld) calls() []string {
	log, _ := os.ReadFile(w.log)
	return strings.Fields(string(log))
}

// give makes a task that calls a runbook and reports to the room, and returns its id.
func (w runbookWorld) give(typed string, changes ...func(*taskboard.Task)) (id string) {
	call, err := taskboard.ParseRunbookCall(typed)
	require.NoError(w.T, err)
	task := taskboard.Task{Spec: taskboard.Spec{Run: &call, ReportTo: relay.Address{Channel: "chat", Place: Room}}}
	for _, change := range changes {
		change(&task)
	}
	require.NoError(w.T, w.ActVia("cli", "", func(tx *store.Tx, by control.Actor) error {
		made, err := w.Host.Workflow.Delegate(tx, by.Audit, task, "")
		id = made.ID
		return err
	}))
	return id
}

func hourly(t *taskboard.Task)      { t.Schedule = "@hourly" }
func fromOutside(t *taskboard.Task) { t.Run.Source = "the webhook alerts" }

func TestATaskCallsARunbookOnceItIsApproved(t *testing.T) {
	inRunbookWorld(t, approvals.Approve, func(t *testing.T, w runbookWorld) {
		id := w.give("restart service=NGINX")
		assert.Contains(t, w.Card(Alice).Text, id)
		assert.Equal(t, []string{"p1"}, w.Task(id).WaitingFor)
		w.Crash(time.Hour)
		assert.Empty(t, w.calls())

		w.Press(Alice, w.Card(Alice), "Approve")
		w.Crash(time.Hour)
		assert.Equal(t, []string{"nginx"}, w.calls())
		w.ExpectStatus(taskboard.Done, id)
		assert.Equal(t, "nginx is up", w.Task(id).Result)
		require.Len(t, w.Chat.Posts(Room), 1)
		assert.Contains(t, w.Transcript(Room), "nginx is up")
		assert.Zero(t, w.CountRows("runs")+w.CountRows("conversations")+w.CountRows("inputs"))

		w.Say(Alice, DM(Alice), "/reopen "+id)
		w.Press(Alice, w.Card(Alice), "Reject")
		w.ExpectStatus(taskboard.Failed, id)
		assert.Contains(t, w.Transcript(Room), "Rejected by alice")
		assert.Len(t, w.calls(), 1)
	})
}

func TestATaskCallThatCannotBeMadeFailsWithTheCause(t *testing.T) {
	inRunbookWorld(t, approvals.Deny, func(t *testing.T, w runbookWorld) {
		for typed, cause := range map[string]string{
			"restart service=nginx":     `denied, because the policy sets runbook_restart to "deny"`,
			"status service=sshd":       "service must be one of nginx, checkout",
			"status":                    "service is missing",
			"statsu":                    `there is no runbook "statsu"`,
			"status service=a" + Secret: "holds a secret",
		} {
			var id string
			assert.Contains(t, w.Hear(Room, func() { id = w.give(typed) }), cause)
			w.ExpectStatus(taskboard.Failed, id)
			assert.Contains(t, w.Task(id).Result, cause)
		}
		assert.Empty(t, w.calls())
		assert.Zero(t, w.CountRows("tasks WHERE spec LIKE '%"+Secret+"%'"))
	})
}

func TestForeignValuesNeedACardUnlessTheRunbookOnlyReads(t *testing.T) {
	inRunbookWorld(t, approvals.Auto, func(t *testing.T, w runbookWorld) {
		w.ExpectStatus(taskboard.Done, w.give("restart service=nginx"), w.give("status service=nginx", fromOutside))
		w.ExpectNoCard()

		first := w.give("restart service=checkout", fromOutside)
		assert.NotContains(t, w.Card(Alice).Buttons, "Always allow")
		w.Say(Alice, DM(Alice), "/cancel "+first)
		w.ExpectNoButtons()
		assert.Equal(t, approvals.Withdrawn, w.Proposal("p3").State)
		assert.Equal(t, []string{"nginx", "nginx"}, w.calls())
	})
}

func TestTasksOfOneWebhookShareACardAndAGrant(t *testing.T) {
	inRunbookWorld(t, approvals.Approve, func(t *testing.T, w runbookWorld) {
		hooked := func(t *taskboard.Task) { t.Event = &taskboard.Event{Webhook: "alerts", About: "an alert"} }
		first, second, third := w.give("restart service=nginx", hooked), w.give("restart service=nginx", hooked), w.give("restart service=nginx", hooked)
		w.Say(Alice, DM(Alice), "/cancel "+first)
		w.Press(Alice, w.Card(Alice), "Always allow")
		w.ExpectStatus(taskboard.Done, second, third)
		assert.Len(t, w.calls(), 1)

		w.ExpectStatus(taskboard.Done, w.give("restart service=nginx", hooked))
		w.ExpectStatus(taskboard.InProgress, w.give("restart service=nginx", hooked, fromOutside), w.give("restart service=nginx"))
		assert.Len(t, w.calls(), 2)
	})
}

func TestATaskCallWaitsForItsTimeItsBlockersAndTheEndOfAPause(t *testing.T) {
	inRunbookWorld(t, approvals.Auto, func(t *testing.T, w runbookWorld) {
		timed := w.give("restart service=nginx", func(t *taskboard.Task) { t.At = time.Now().Add(time.Hour) })
		blocked := w.give("restart service=checkout", func(t *taskboard.Task) { t.BlockedBy = []string{timed} })
		w.Say(Alice, DM(Alice), "/pause")
		w.Wait(2 * time.Hour)
		assert.Empty(t, w.calls())

		w.Say(Alice, DM(Alice), "/resume")
		assert.Equal(t, []string{"nginx", "checkout"}, w.calls())
		w.ExpectStatus(taskboard.Done, timed, blocked)
	})
}

func TestARecurringCallIsSilentUntilItPrintsOrFails(t *testing.T) {
	inRunbookWorld(t, approvals.Auto, func(t *testing.T, w runbookWorld) {
		quiet := w.give("quiet", hourly)
		w.Say(Alice, DM(Alice), "/now "+quiet)
		w.Wait(2 * time.Hour)
		require.Len(t, w.Subtasks(quiet), 3)
		for _, run := range w.Subtasks(quiet) {
			w.ExpectStatus(taskboard.Done, run.ID)
		}
		assert.Empty(t, w.Transcript(Room))

		broken := w.give("broken", hourly)
		w.Wait(5 * time.Hour)
		assert.Equal(t, 3, strings.Count(w.Transcript(Room), "\nno disk"), w.Transcript(Room))
		assert.Contains(t, w.Transcript(Room), "The recurring task "+broken+" is paused")
		w.ExpectStatus(taskboard.Blocked, broken)
	})
}

func TestARecurringCallHasOneCardAtATimeAndKeepsItsGrant(t *testing.T) {
	inRunbookWorld(t, approvals.Approve, func(t *testing.T, w runbookWorld) {
		id := w.give("restart service=nginx", hourly)
		w.Wait(3 * time.Hour)
		assert.Len(t, w.Subtasks(id), 1)
		w.Press(Alice, w.Card(Alice), "Always allow")
		w.Wait(2 * time.Hour)
		assert.Len(t, w.calls(), 3)
	})
}

func TestATaskFileCallsARunbook(t *testing.T) {
	inRunbookWorld(t, approvals.Approve, func(t *testing.T, w runbookWorld) {
		w.WatchTaskFiles("bounce", TaskFile("", "run: restart service=nginx"),
			"both", TaskFile("", "assignee: ops", "run: quiet"), "value", TaskFile("", "title: x", "run: restart service=sshd"),
			"name", TaskFile("", "run: restrat"), "extra", TaskFile("", "run: quiet loud=yes"), "bare", TaskFile("", "run: restart nginx"))
		for _, problem := range []string{
			"both.md:3: a task has an assignee or calls a runbook", "value.md:3: service must be one of", `name.md:2: there is no runbook "restrat"`,
			`extra.md:2: there is no parameter "loud"`, `bare.md:2: "nginx" is not key=value`,
		} {
			assert.Contains(t, w.Transcript(DM(Alice)), problem)
		}
		assert.Contains(t, w.Card(Alice).Text, "nginx")

		w.WatchTaskFiles("bounce", TaskFile("", "run: restart service=checkout"))
		w.Press(Alice, w.Card(Alice), "Approve")
		w.Crash(time.Hour)
		assert.Equal(t, []string{"checkout"}, w.calls())
		w.ExpectStatus(taskboard.Done, "bounce")
	})
}

func TestATemplateIsCheckedAsFarAsItIsFilledIn(t *testing.T) {
	inRunbookWorld(t, approvals.Approve, func(t *testing.T, w runbookWorld) {
		check := func(typed string) error {
			call, err := taskboard.ParseRunbookCall(typed)
			require.NoError(t, err)
			return module.CheckRunbookTemplate(w.Host.Modules.Toolsets(nil, w.Settings().Tables), call)
		}
		require.NoError(t, check("restart service={commonLabels.service}"))
		require.ErrorContains(t, check("restart servce={commonLabels.service}"), `no parameter "servce"`)
		require.ErrorContains(t, check("restart service=sshd"), "must be one of")
		require.ErrorContains(t, check("restart"), "service is missing")
	})
}

func TestOutputIsAFileThatOnlyItsChatGets(t *testing.T) {
	inRunbookWorld(t, approvals.Auto, func(t *testing.T, w runbookWorld) {
		fileFor := func(person string, at channel.Place, id string) string {
			before := len(w.Chat.Posts(at))
			reply := w.Say(person, at, "/output "+id)
			for _, post := range w.Chat.Posts(at)[before:] {
				if post.File != nil {
					return string(post.File.Data)
				}
			}
			return reply
		}
		w.Say(Carol, DM(Carol), "/run restart service=nginx")
		assert.Equal(t, "nginx is up\n", fileFor(Carol, DM(Carol), "p1"))
		assert.Equal(t, "nginx is up\n", fileFor(Alice, DM(Alice), "P1"))
		assert.Contains(t, fileFor(Carol, Room, "p1"), "not shown in a room")
		w.ChangePeople(Without(Carol))
		w.AddPerson(Carol, "namesake")
		assert.Contains(t, fileFor("namesake", DM("namesake"), "p1"), "only its person and approvers")

		schedule := w.give("restart service=checkout", hourly)
		assert.Contains(t, fileFor(Alice, Room, schedule), "No output is kept")
		w.Wait(time.Hour)
		assert.Equal(t, "checkout is up\n", fileFor("namesake", Room, schedule))
		assert.Contains(t, fileFor(Alice, Room, "nginx"), "is not the id of a proposal, a run or a task")
	})
}
