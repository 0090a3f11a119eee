package engine_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/model"
	"countersign/taskboard"
)

// assertLinearWork runs a job at a fifth of its size and at its whole size, each in a new world, and compares what
// the two allocate. Linear work takes five times as much, and quadratic work twenty-five times.
func assertLinearWork(t *testing.T, size int, job func(w *world, size int), check func(t *testing.T, w *world, size int)) {
	allocated := func(size int) (bytes uint64) {
		inWorld(t, func(t *testing.T, w *world) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			job(w, size)
			synctest.Wait()
			runtime.ReadMemStats(&after)
			bytes = after.TotalAlloc - before.TotalAlloc
			check(t, w, size)
		})
		return bytes
	}
	small, large := allocated(size/5), allocated(size)
	assert.Less(t, float64(large)/float64(small), 7.0, "%d bytes against %d", large, small)
}

func TestAChainOfTaskFilesCostsLinearWork(t *testing.T) {
	name := func(i int) string { return fmt.Sprintf("job%03d", i) }
	for shape, c := range map[string]struct{ last, problem string }{
		"chain":               {"at: 2100-01-01", ""},
		"cycle":               {"blocked_by: job000", "that is a cycle"},
		"behind a wrong file": {"schedule: never", "whose file must be mended first"},
	} {
		t.Run(shape, func(t *testing.T) {
			assertLinearWork(t, 500, func(w *world, size int) {
				var files []string
				for i := range size - 1 {
					files = append(files, name(i), taskFile("Work", "blocked_by: "+name(i+1)))
				}
				w.watchFiles(append(files, name(size-1), taskFile("Work", c.last))...)
			}, func(t *testing.T, w *world, size int) {
				states, err := taskboard.Files(w.db)
				require.NoError(t, err)
				require.Len(t, states, size)
				for _, state := range states[:size-1] {
					require.Contains(t, state.Problem, c.problem)
					require.Less(t, len(state.Problem), 400)
					if c.problem == "" {
						w.expect(taskboard.Blocked, state.ID)
					}
				}
			})
		})
	}
}

func TestManyCallsInOneStepCostLinearWork(t *testing.T) {
	assertLinearWork(t, 1500, func(w *world, size int) {
		w.setScript(func(_ context.Context, r model.Request) (model.Reply, error) {
			reply := says("finished")
			for i := 0; i < size && len(r.Messages) < size; i++ {
				reply.Message.Calls = append(reply.Message.Calls, model.Call{ID: fmt.Sprint("c", i), Name: "echo", Arguments: fmt.Sprintf(`{"text":"%d"}`, i)})
			}
			return reply, nil
		})
		w.say(carol, dm(carol), "go")
	}, func(t *testing.T, w *world, size int) {
		assert.True(t, strings.HasSuffix(w.text(dm(carol)), "finished"), w.text(dm(carol)))
		assert.Equal(t, size, w.run("r1").ToolCalls)
	})
}
