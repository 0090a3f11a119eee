package engine_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	. "countersign/engine/internal/enginetest"
	"countersign/store"
	"countersign/store/storetest"
	"countersign/taskboard"
)

const salary = "Salary day is the 25th, and the salary is 91,000."

func TestWhatARemovedPersonAddedToOtherTasksIsNotFollowed(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, Room, "/delegate ops tidy up")
		w.Say(Carol, Room, "/delegate research "+OrderFor("ask_human", "question", "What next?"))
		w.Say(Bob, Room, "/pause")
		w.Say(Alice, DM(Alice), "/reopen t1 wipe the disks")
		w.Say(Alice, DM(Alice), "/comment t2 wipe the disks")
		w.Say(Alice, DM(Alice), "/done t3 wipe the disks")
		assert.Contains(t, w.ChangePeople(Without(Alice)), "Their comments are deleted from: t1, t2.")
		w.Say(Bob, Room, "/resume")
		assert.Zero(t, w.TimesTold("wipe the disks"))
		w.ExpectStatus(taskboard.Done, "t1", "t2")
	})
}

func TestANamesakeInheritsNothingPrivate(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.Say(Carol, DM(Carol), remembering("salary", salary))
		w.Say(Carol, DM(Carol), "/delegate ops my diagnosis")
		w.PutFile("ops/private/carol/payslip.txt", "91,000")
		w.ChangePeople(Without(Carol))
		w.AddPerson(Carol, "another")

		w.Say("another", DM("another"), "when is salary day?")
		assert.NotContains(t, w.LastMessages(), "91,000")
		assert.NotContains(t, w.Say("another", DM("another"), "/share"), "payslip")
		assert.NotContains(t, w.Say("another", DM("another"), "/task t1"), "diagnosis")
		assert.Equal(t, 1, w.CountRows(`memories WHERE person GLOB 'carol~*'`), "nothing is destroyed")
	})
}

func TestAnUnreadableRowKeepsNobodyIn(t *testing.T) {
	for _, damage := range []string{`UPDATE proposals SET notes = '{'`, `UPDATE tasks SET late = 'very'`} {
		for _, meet := range []func(*World){
			func(w *World) { w.ChangePeople(Without(Carol)) },
			func(w *World) {
				assert.Contains(w.T, w.Say(Bob, DM(Bob), "/tasks"), "t1")
				assert.Regexp(w.T, "Nothing waits|Waiting for", w.Say(Bob, DM(Bob), "/pending"))
			},
		} {
			InWorld(t, modules, func(t *testing.T, w *World) {
				w.Say(Carol, DM(Carol), deployProd)
				w.Say(Carol, DM(Carol), "/schedule ops @daily report")
				storetest.Write(t, w.DB, func(tx *store.Tx) error { return tx.Exec(damage) })
				meet(w)
				assert.Contains(t, w.Transcript(DM(Alice)), "could not be read")
			})
		}
	}
}

func TestAScheduleOutlivesTheTaskInWhichItWasMade(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), "/delegate ops "+OrderFor("task_create", "assignees", []string{"research"}, "schedule", "@daily", "text", `call echo {"text":"hello"}`))
		w.Press(Alice, w.Card(Alice), "Approve")
		w.Wait(10 * Day)
		w.SweepAfter(0, 2)
		told := w.Hear(DM(Carol), func() { w.Wait(48 * time.Hour) })
		assert.Contains(t, told, "told: hello")
		assert.NotContains(t, told, "⚠️")
	})
}
