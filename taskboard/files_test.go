package taskboard_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"countersign/store"
	"countersign/taskboard"
)

func (b board) define(id string, spec taskboard.Spec) (restarted bool) {
	b.do(func(tx *store.Tx) error {
		return keeper.Define(tx, by, id, spec, func(taskboard.Task) error {
			restarted = true
			return nil
		})
	})
	return restarted
}

func TestWhichEditsRestartATask(t *testing.T) {
	text := func(s *taskboard.Spec) { s.Text = "Do more" }
	assignee := func(s *taskboard.Spec) { s.Assignees = []string{"review"} }
	at := func(s *taskboard.Spec) { s.At = time.Now().Add(time.Hour) }
	schedule := func(s *taskboard.Spec) { s.Schedule = "@daily" }
	for i, c := range []struct {
		status  taskboard.Status
		edit    func(*taskboard.Spec)
		restart bool
	}{
		{taskboard.Todo, text, false}, {taskboard.Todo, at, true},
		{taskboard.InProgress, text, false}, {taskboard.InProgress, assignee, true}, {taskboard.InProgress, schedule, true},
		{taskboard.Done, text, false}, {taskboard.Done, assignee, false}, {taskboard.Done, at, true}, {taskboard.Failed, schedule, true},
	} {
		onBoard(t, func(t *testing.T, b board) {
			spec := job()
			b.define("report", spec)
			if c.status != taskboard.Todo {
				b.claim("report")
			}
			if c.status.Ended() {
				b.end("report", c.status, "")
			}
			c.edit(&spec)
			assert.Equal(t, c.restart, b.define("report", spec), "case %d", i)
			assert.Equal(t, c.restart || c.status == taskboard.Todo, b.get("report").Status == taskboard.Todo, "case %d", i)
			assert.False(t, b.define("report", spec), "case %d, read again", i)
		})
	}
}

func TestAFileThatComesBackWrongReopensOnceMended(t *testing.T) {
	onBoard(t, func(t *testing.T, b board) {
		b.define("report", job())
		b.end("report", taskboard.Canceled, taskboard.FileRemoved)
		for _, state := range []taskboard.FileState{{ID: "report", Removed: true}, {ID: "report", Problem: "unknown key"}} {
			b.do(func(tx *store.Tx) error { return taskboard.SaveFile(tx, state) })
		}
		b.define("report", job())
		assert.Equal(t, taskboard.Todo, b.get("report").Status)
	})
}

func TestAnEditedPriorityCountsAtOnce(t *testing.T) {
	onBoard(t, func(t *testing.T, b board) {
		spec := job()
		b.define("first", spec)
		b.define("second", spec)
		spec.Priority = 1
		b.define("second", spec)
		assert.Equal(t, "second", b.next())
	})
}

func TestAnEditBringsBackABlockerThatReopenDropped(t *testing.T) {
	onBoard(t, func(t *testing.T, b board) {
		spec := job("build")
		b.define("build", job())
		b.define("ship", spec)
		b.end("build", taskboard.Failed, "")
		b.reopen("ship")
		spec.Text = "Ship it"
		b.define("ship", spec)
		assert.Equal(t, "blocked by build", b.get("ship").Standing())
	})
}

func TestOnlyANumberStandsForALongerID(t *testing.T) {
	onBoard(t, func(t *testing.T, b board) {
		b.define("test", job())
		b.add(job(), "")
		assert.Equal(t, "t2", b.get("2").ID)
		assert.Equal(t, "test", b.get("TEST").ID)
		assert.ErrorContains(t, errOf(taskboard.Get(b.DB, "est")), `there is no task "est"`)
	})
}
