package engine_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel/people"
	"countersign/store"
	"countersign/store/storetest"
	"countersign/taskboard"
)

// changePeople changes the list as the settings or the CLI would, and returns what that has ended.
func (w *world) changePeople(change func([]people.Person) []people.Person) (ended []string) {
	storetest.Write(w.t, w.db, func(tx *store.Tx) (err error) {
		ended, err = w.control.ChangePeople(tx, func() error {
			all, err := people.All(tx)
			require.NoError(w.t, err)
			return people.Sync(tx, change(all))
		})
		return err
	})
	w.wait(0)
	return ended
}

func TestWhatARemovedPersonAddedToOtherTasksIsNotFollowed(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.say(carol, room, "/delegate ops tidy up")
		w.say(carol, room, "/delegate research "+orderFor("ask_human", "question", "What next?"))
		w.say(bob, room, "/pause")
		w.say(alice, dm(alice), "/reopen t1 wipe the disks")
		w.say(alice, dm(alice), "/comment t2 wipe the disks")
		w.say(alice, dm(alice), "/done t3 wipe the disks")
		assert.Contains(t, w.changePeople(without(alice)), "Their comments are deleted from: t1, t2.")
		w.say(bob, room, "/resume")
		assert.Zero(t, w.timesTold("wipe the disks"))
		w.expect(taskboard.Done, "t1", "t2")
	})
}

func TestANamesakeInheritsNothingPrivate(t *testing.T) {
	inWebWorld(t, func(t *testing.T, w *webWorld) {
		w.say(carol, dm(carol), remembering("salary", salary))
		w.say(carol, dm(carol), "/delegate ops my diagnosis")
		w.putFile("ops/private/carol/payslip.txt", "91,000")
		w.changePeople(without(carol))
		w.addPerson(carol, "another")

		w.say("another", dm("another"), "when is salary day?")
		assert.NotContains(t, w.lastRequest(), "91,000")
		assert.NotContains(t, w.say("another", dm("another"), "/share"), "payslip")
		assert.NotContains(t, w.say("another", dm("another"), "/task t1"), "diagnosis")
		assert.Equal(t, 1, w.rowsIn(`memories WHERE person GLOB 'carol~*'`), "nothing is destroyed")
	})
}

func TestAnUnreadableRowKeepsNobodyIn(t *testing.T) {
	for _, damage := range []string{`UPDATE proposals SET notes = '{'`, `UPDATE tasks SET late = 'very'`} {
		for _, meet := range []func(*world){
			func(w *world) { w.changePeople(without(carol)) },
			func(w *world) {
				assert.Contains(w.t, w.say(bob, dm(bob), "/tasks"), "t1")
				assert.Regexp(w.t, "Nothing waits|Waiting for", w.say(bob, dm(bob), "/pending"))
			},
		} {
			inWorld(t, func(t *testing.T, w *world) {
				w.say(carol, dm(carol), deployProd)
				w.say(carol, dm(carol), "/schedule ops @daily report")
				storetest.Write(t, w.db, func(tx *store.Tx) error { return tx.Exec(damage) })
				meet(w)
				assert.Contains(t, w.text(dm(alice)), "could not be read")
			})
		}
	}
}

func TestAScheduleOutlivesTheTaskInWhichItWasMade(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.say(carol, dm(carol), "/delegate ops "+orderFor("task_create", "assignees", []string{"research"}, "schedule", "@daily", "text", `call echo {"text":"hello"}`))
		w.press(alice, w.card(alice), "Approve")
		w.wait(10 * aDay)
		w.sweepAfter(0, 2)
		told := w.hear(dm(carol), func() { w.wait(48 * time.Hour) })
		assert.Contains(t, told, "told: hello")
		assert.NotContains(t, told, "⚠️")
	})
}

func TestAScriptAsksOnceItsApproverIsRemoved(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *webWorld) {
		w.ask(proposing("echo one >>ran"))
		w.press(alice, w.card(alice), "Approve")
		w.sweepAfter(200, 1)
		assert.Contains(t, w.changePeople(without(alice)), "Scripts that they approved, and that now ask before each run: ops/job.")
		w.addPerson(alice, "another")

		w.ask(runJob)
		assert.Empty(t, w.left("ran"))
		assert.Contains(t, w.card(bob).Text, "whoever approved the script has been removed")
		w.press(bob, w.card(bob), "Reject")
		assert.Contains(t, w.say(bob, dm(bob), "/scripts"), "its approver was removed")

		w.ask(proposing("echo one >>ran"))
		w.press(bob, w.card(bob), "Approve")
		w.ask(runJob)
		assert.Equal(t, "one\n", w.left("ran"))
	})
}
