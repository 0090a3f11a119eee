package engine_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	. "countersign/engine/internal/enginetest"
	"countersign/engine/model"
)

func TestManyCallsInOneStepCostLinearWork(t *testing.T) {
	ExpectLinearWork(t, modules, 1500, func(w *World, size int) {
		w.SetScript(func(_ context.Context, r model.Request) (model.Reply, error) {
			reply := Says("finished")
			for i := 0; i < size && len(r.Messages) < size; i++ {
				reply.Message.Calls = append(reply.Message.Calls, model.Call{ID: fmt.Sprint("c", i), Name: "echo", Arguments: fmt.Sprintf(`{"text":"%d"}`, i)})
			}
			return reply, nil
		})
		w.Say(Carol, DM(Carol), "go")
	}, func(t *testing.T, w *World, size int) {
		assert.True(t, strings.HasSuffix(w.Transcript(DM(Carol)), "finished"), w.Transcript(DM(Carol)))
		assert.Equal(t, size, w.RunReport("r1").ToolCalls)
	})
}
