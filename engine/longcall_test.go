package engine_test

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/instance"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/internal/toolbox"
	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/health"
	"countersign/taskboard"
)

// slowRunbook has the tool migrate, which takes five of its six hours on fake time, as no real process can.
type slowRunbook struct{}

func (slowRunbook) Name() string { return "slow" }

func (slowRunbook) Toolsets(*module.Host, instance.Tables) []module.Toolset {
	noArgs := func(map[string]string) (json.RawMessage, error) { return json.RawMessage(`{}`), nil }
	return []module.Toolset{{Runbook: &toolbox.Runbook{Name: "migrate", TimeLimit: 6 * time.Hour, Args: noArgs}, Set: tool.Set{Name: "slow", Tools: []tool.Tool{{
		Name: "migrate", Effect: tool.Outward, Schema: json.RawMessage(`{"type":"object","properties":{"n":{"type":"integer"}}}`),
		Run: func(ctx context.Context, _ tool.Call) (tool.Result, error) {
			store.Sleep(ctx, 5*time.Hour)
			return tool.Result{Text: "migrated"}, ctx.Err()
		},
	}}}}}
}

func inSlowWorld(t *testing.T, test func(*testing.T, *World)) {
	InWorld(t, module.Set{slowRunbook{}}, func(t *testing.T, w *World) {
		w.ConfigureOps(func(a *agent.Agent) {
			a.Tools, a.Policy = []string{"slow", "test"}, approvals.Policy{"migrate": approvals.Auto}
		})
		test(t, w)
	})
}

func TestACallMayRunForHoursWithoutARunOrAWarning(t *testing.T) {
	inSlowWorld(t, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), "/delegate ops call migrate {}")
		assert.Contains(t, w.Transcript(DM(Carol)), "kill p1")
		w.Wait(4 * time.Hour)
		assert.Zero(t, w.CountRows("runs WHERE state = 'running'"))
		assert.Empty(t, w.Audited("task.nudged"))
		for _, result := range append(approvals.Checks(w.DB, true), taskboard.Checks(w.DB, func() bool { return true })...) {
			assert.Equal(t, health.OK, result.Status, result)
		}
		assert.Contains(t, w.Say(Carol, DM(Carol), "call migrate {}"), "running already, as p1")
		w.ExpectNoCard()

		w.Wait(time.Hour)
		assert.Equal(t, approvals.Done, w.Proposal("p1").State)
		w.ExpectStatus(taskboard.Done, "t1")
		assert.Contains(t, w.Task("t1").Result, "migrated")
	})
}

func TestCancelAndStopSayWhichRunbookGoesOn(t *testing.T) {
	inSlowWorld(t, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), "/delegate ops call migrate {}")
		assert.Contains(t, w.Say(Carol, DM(Carol), "/cancel t1"), "kill p1")
		assert.Contains(t, w.Say(Carol, DM(Carol), "/stop"), "kill p1")
		assert.Contains(t, w.Say(Alice, DM(Alice), "/stop"), "Nothing is running")
		assert.Contains(t, w.Hear(DM(Carol), func() { w.Wait(5 * time.Hour) }), "p1 had started already, and is done")
	})
}

func TestLongCallsHoldUpNoOtherApprovedCall(t *testing.T) {
	inSlowWorld(t, func(t *testing.T, w *World) {
		for n := range 40 {
			w.Say(Carol, DM(Carol), fmt.Sprintf(`call migrate {"n":%d}`, n))
		}
		assert.Equal(t, 16, w.CountRows("proposals WHERE state = 'running'"))
		assert.Len(t, w.Audited("call.staged"), 40, "the detectors count them")
		w.Say(Bob, DM(Bob), deployProd)
		w.Press(Alice, w.Card(Alice), "Approve")
		assert.Len(t, w.Deploys(), 1)

		w.Wait(15 * time.Hour)
		assert.Equal(t, 41, w.CountRows("proposals WHERE state = 'done'"))
	})
}

func TestALongCallIsUnknownAfterAShutdown(t *testing.T) {
	inSlowWorld(t, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), "call migrate {}")
		began := time.Now()
		w.SweepAfter(0, 30)
		assert.Less(t, time.Since(began), 20*time.Second)
		assert.Equal(t, approvals.Unknown, w.Proposal("p1").State)
	})
}

func TestATaskDoesNotTakeTheOutcomeOfACallThatBeganBeforeIt(t *testing.T) {
	inSlowWorld(t, func(t *testing.T, w *World) {
		w.ChangeSettings(func(s *instance.Settings) { s.Policy = approvals.Policy{"migrate": approvals.Auto} })
		push := func() string {
			return runbookWorld{World: w}.give("migrate", func(t *taskboard.Task) { t.Event = &taskboard.Event{Webhook: "pushes", About: "a push"} })
		}
		first := push()
		w.Wait(time.Hour)
		second, third := push(), push()
		w.Wait(4 * time.Hour)
		w.ExpectStatus(taskboard.Done, first)
		w.ExpectStatus(taskboard.InProgress, second, third)

		w.Wait(5 * time.Hour)
		w.ExpectStatus(taskboard.Done, second, third)
		assert.Equal(t, 2, w.CountRows("proposals WHERE state = 'done'"), "those that waited share one call")
	})
}
