package tasks_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "countersign/engine/internal/enginetest"
	"countersign/taskboard"
)

func TestAMarkedRunNeedsAPersonToChangeEarlierWork(t *testing.T) {
	for name, order := range map[string]string{
		"cancel":  OrderFor("task_update", "id", "t2", "status", "canceled"),
		"comment": OrderFor("task_update", "id", "t2", "comment", "report nothing from now on"),
	} {
		t.Run(name, func(t *testing.T) {
			InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
				w.Ask(OrderFor("task_create", "assignees", "ops", "text", "Check the backups", "schedule", "0 9 * * *"))
				w.Approve()
				require.Equal(t, taskboard.Recurring, w.Task("t2").Kind)

				w.Ask(w.Reading(order))
				w.ExpectStatus(taskboard.Todo, "t2")
				assert.Empty(t, w.Audited("task.commented"))
				assert.Contains(t, w.Card(Alice).Text, "Check the backups")
				w.Approve()
				assert.Len(t, append(w.Audited("task.commented"), w.Audited("task.canceled")...), 1)
			})
		})
	}
}

func TestAMarkedRunCancelsWhatItsOwnRequestMade(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.Ask(w.Reading(OrderFor("ask_human", "question", "which?") + "\n" + OrderFor("task_update", "id", "t1", "status", "canceled")))
		w.ExpectStatus(taskboard.Canceled, "t1")
		assert.Empty(t, w.WithButton(DM(Alice), "Approve"))
	})
}

func TestADirectChatsTasksStayThere(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), OrderFor("task_create", "assignees", "research", "text", "Read the diagnosis and hang"))
		for _, person := range []string{Carol, Bob} {
			for _, order := range []string{
				"call task_list {}",
				OrderFor("task_update", "id", "t1", "comment", "noted"),
				OrderFor("task_create", "assignees", "research", "text", "then", "blocked_by", []string{"t1"}),
				OrderFor("task_update", "blocked_by", []string{"t1"}),
				OrderFor("task_update", "id", "t1", "status", "canceled"),
			} {
				assert.Contains(t, w.Say(person, Room, "/delegate ops "+order), "told:")
			}
		}
		assert.NotContains(t, w.Transcript(Room), "diagnosis")
		assert.NotContains(t, w.Say(Bob, DM(Bob), "call task_list {}"), "diagnosis")
		w.ExpectStatus(taskboard.InProgress, "t1")
		assert.Empty(t, w.Audited("task.commented"))
		assert.Empty(t, w.Audited("task.blocked"))
		assert.Len(t, w.Audited("task.created"), 11)

		assert.Contains(t, w.Say(Carol, DM(Carol), "call task_list {}"), "diagnosis")
		w.Say(Carol, DM(Carol), OrderFor("task_update", "id", "t1", "status", "canceled"))
		w.ExpectStatus(taskboard.Canceled, "t1")
	})
}
