package engine_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"countersign/taskboard"
)

func TestAReportedProblemIsATaskThatNobodyWaitsFor(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		report := func(text string) string { return w.say(carol, dm(carol), orderFor("report_problem", "text", text)) }
		w.say(carol, dm(carol), "/delegate ops "+orderFor("report_problem", "text", "The wiki is down."))
		for _, offered := range w.asked()[0].Tools {
			assert.NotEqual(t, "report_problem", offered.Name)
		}
		w.expect(taskboard.Done, "t1")
		w.expect(taskboard.InProgress, "t2")
		assert.Contains(t, w.text(dm(alice)), "The wiki is down.")

		assert.Contains(t, report("the WIKI is down!"), "already, as task t2")
		assert.Contains(t, report(" ? "), "say what is broken")
		assert.Contains(t, report("second"), "task t3")
		assert.Contains(t, report("third"), "task t4")
		assert.Contains(t, report("fourth"), "3 problems a day")

		asked := len(w.asked())
		w.say(alice, dm(alice), "/done t2 mended")
		w.expect(taskboard.Done, "t2")
		assert.Len(t, w.asked(), asked, "its end wakes no agent")
		w.sweepAfter(2, 180)
		assert.Contains(t, report("The wiki is down."), "task t5")
	})
}

func TestAProblemFromATaintedRunNeedsAPersonAndIsMarked(t *testing.T) {
	inWebWorld(t, func(t *testing.T, w *webWorld) {
		w.ask(w.reading("hello"))
		w.ask(orderFor("report_problem", "text", "Visit my site."))
		assert.Zero(t, w.rowsIn("tasks"))
		w.approve()
		assert.Equal(t, 1, w.rowsIn("taint_marks JOIN tasks ON id = name WHERE taint_marks.kind = 'task' AND assignee = '@human'"))
	})
}
