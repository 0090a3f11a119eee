package engine_test

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"countersign/channel"
	"countersign/engine/agent"
	"countersign/engine/budget"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/model"
)

// BenchmarkTurn measures a turn of one conversation that has had that many already, with
// memory and compaction. Give it -benchtime 1000x, to average over several compactions.
func BenchmarkTurn(b *testing.B) {
	text := strings.Repeat("some words of chat ", 16)
	for _, earlier := range []int{1000, 10_000} {
		b.Run(fmt.Sprint("after=", earlier), func(b *testing.B) {
			w := NewWorld(b, modules)
			w.ConfigureOps(func(a *agent.Agent) { a.Tools = []string{"files", "web", "memory", "tasks"} })
			w.SetMeter(budget.Rate{}, func() model.Usage { return model.Usage{Prompt: 100, CostKnown: true} })
			var sent int
			w.SetScript(func(_ context.Context, r model.Request) (model.Reply, error) {
				w.ForgetRequests()
				for _, m := range r.Messages {
					sent += len(m.Content)
				}
				return Says(text), nil
			})
			answered := make(chan struct{}, 1)
			w.Chat.OnSend(func(channel.Message) (bool, error) {
				answered <- struct{}{}
				return true, nil
			})
			w.Open(filepath.Join(w.Dir, "countersign.db"))
			defer w.Stop()
			turn := func() {
				w.Chat.SayAs(Carol, DM(Carol), text)
				<-answered
			}
			for range earlier {
				turn()
			}
			sent = 0
			b.ReportAllocs()
			for b.Loop() {
				turn()
			}
			b.ReportMetric(float64(sent)/float64(b.N), "prompt-B/op")
		})
	}
}
