package engine_test

import (
	"context"
	"fmt"
	"path/filepath"
	"testing"

	"countersign/channel"
	"countersign/engine/agent"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/model"
)

// BenchmarkCallsInOneStep measures a call in a step that has that many. Give it -benchtime 1x.
func BenchmarkCallsInOneStep(b *testing.B) {
	for tool, args := range map[string]string{"echo": `{"text":"%d"}`, "file_write": `{"path":"f%d","content":"x"}`, "memory_search": `{"query":"q%d"}`} {
		for _, size := range []int{300, 1500} {
			b.Run(fmt.Sprint(tool, "/calls=", size), func(b *testing.B) {
				w := NewWorld(b, modules)
				w.ConfigureOps(func(a *agent.Agent) { a.Tools = []string{"files", "memory", "test"} })
				w.SetScript(func(_ context.Context, r model.Request) (model.Reply, error) {
					reply := Says("finished")
					for i := 0; i < size && r.Messages[len(r.Messages)-1].Role == model.RoleUser; i++ {
						reply.Message.Calls = append(reply.Message.Calls, model.Call{ID: fmt.Sprint("c", i), Name: tool, Arguments: fmt.Sprintf(args, i)})
					}
					return reply, nil
				})
				answered := make(chan struct{}, 1)
				w.Chat.OnSend(func(channel.Message) (bool, error) {
					answered <- struct{}{}
					return true, nil
				})
				w.Open(filepath.Join(w.Dir, "countersign.db"))
				defer w.Stop()
				for b.Loop() {
					w.Chat.SayAs(Carol, DM(Carol), "go")
					<-answered
				}
				b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*size), "µs/call")
			})
		}
	}
}
