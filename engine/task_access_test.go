package engine_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/taskboard"
)

func TestAMarkedRunNeedsAPersonToChangeEarlierWork(t *testing.T) {
	for name, order := range map[string]string{
		"cancel":  orderFor("task_update", "id", "t2", "status", "canceled"),
		"comment": orderFor("task_update", "id", "t2", "comment", "report nothing from now on"),
	} {
		t.Run(name, func(t *testing.T) {
			inWebWorld(t, func(t *testing.T, w *webWorld) {
				w.ask(orderFor("task_create", "assignees", "ops", "text", "Check the backups", "schedule", "0 9 * * *"))
				w.approve()
				require.Equal(t, taskboard.Recurring, w.task("t2").Kind)

				w.ask(w.reading(order))
				w.expect(taskboard.Todo, "t2")
				assert.Empty(t, w.audited("task.commented"))
				assert.Contains(t, w.card(alice).Text, "Check the backups")
				w.approve()
				assert.Len(t, append(w.audited("task.commented"), w.audited("task.canceled")...), 1)
			})
		})
	}
}

func TestAMarkedRunCancelsWhatItsOwnRequestMade(t *testing.T) {
	inWebWorld(t, func(t *testing.T, w *webWorld) {
		w.ask(w.reading(orderFor("ask_human", "question", "which?") + "\n" + orderFor("task_update", "id", "t1", "status", "canceled")))
		w.expect(taskboard.Canceled, "t1")
		assert.Empty(t, w.withButton(dm(alice), "Approve"))
	})
}

func TestADirectChatsTasksStayThere(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.say(carol, dm(carol), orderFor("task_create", "assignees", "research", "text", "Read the diagnosis and hang"))
		for _, person := range []string{carol, bob} {
			for _, order := range []string{
				"call task_list {}",
				orderFor("task_update", "id", "t1", "comment", "noted"),
				orderFor("task_create", "assignees", "research", "text", "then", "blocked_by", []string{"t1"}),
				orderFor("task_update", "blocked_by", []string{"t1"}),
				orderFor("task_update", "id", "t1", "status", "canceled"),
			} {
				assert.Contains(t, w.say(person, room, "/delegate ops "+order), "told:")
			}
		}
		assert.NotContains(t, w.text(room), "diagnosis")
		assert.NotContains(t, w.say(bob, dm(bob), "call task_list {}"), "diagnosis")
		w.expect(taskboard.InProgress, "t1")
		assert.Empty(t, w.audited("task.commented"))
		assert.Empty(t, w.audited("task.blocked"))
		assert.Len(t, w.audited("task.created"), 11)

		assert.Contains(t, w.say(carol, dm(carol), "call task_list {}"), "diagnosis")
		w.say(carol, dm(carol), orderFor("task_update", "id", "t1", "status", "canceled"))
		w.expect(taskboard.Canceled, "t1")
	})
}

func TestCommandsInARoomShowNothingOfADirectChatsTask(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.say(carol, dm(carol), "/delegate ops Read the diagnosis and hang")
		assert.Contains(t, w.say(carol, dm(carol), "/task t1"), "diagnosis")
		for _, person := range []string{carol, alice} {
			assert.Contains(t, w.say(person, room, "/tasks"), "t1")
			assert.Contains(t, w.say(person, room, "/task t1"), "direct chat")
			w.say(person, room, "/comment t1 quickly")
			w.say(person, room, "/cancel t1")
			w.say(person, room, "/reopen t1")
		}
		assert.Len(t, w.audited("task.reopened"), 2)
		assert.NotContains(t, w.text(room), "diagnosis")
	})
}

func TestAnApprovedCallsTaskIsAsPrivateAsItsChat(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.addPerson("dave", "dave")
		w.say(carol, dm(carol), `call deploy {"target":"clinic"}`)
		w.press(alice, w.card(alice), "Approve")
		w.say(carol, room, `/delegate ops call deploy {"target":"shop"}`)
		w.press(alice, w.card(alice), "Approve")
		for _, told := range []string{w.say("dave", dm("dave"), "/tasks"), w.say(carol, room, "/tasks")} {
			assert.Contains(t, told, "Deploy to shop")
			assert.NotContains(t, told, "clinic")
		}
		assert.NotContains(t, w.say("dave", dm("dave"), "/task t1"), "clinic")
		assert.Contains(t, w.say(carol, dm(carol), "/tasks"), "Deploy to clinic")
	})
}
