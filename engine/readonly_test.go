package engine_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/engine/agent"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/internal/journal"
	"countersign/engine/model"
	"countersign/engine/tool"
)

// declareReadOnly makes the outward tool deploy stand for a call that only reads.
func declareReadOnly(w *World) {
	w.ConfigureOps(func(a *agent.Agent) { a.Rules = []approvals.Condition{{Tool: "deploy", ReadOnly: new(true)}} })
}

func TestAReadOnlyCallStaysFreeAfterForeignTextUnlessSomethingStricterApplies(t *testing.T) {
	for name, c := range map[string]struct {
		configure   func(*agent.Agent)
		runs, cards int
	}{
		"by default":   {func(*agent.Agent) {}, 1, 0},
		"strict_taint": {func(a *agent.Agent) { a.StrictTaint = true }, 0, 1},
		"approve":      {func(a *agent.Agent) { a.Policy = approvals.Policy{"deploy": approvals.Approve} }, 0, 1},
		"deny":         {func(a *agent.Agent) { a.Policy = approvals.Policy{"deploy": approvals.Deny} }, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
				declareReadOnly(w.World)
				w.ConfigureOps(c.configure)
				w.Ask(w.Reading(InjectedDeploy))
				assert.Len(t, w.Deploys(), c.runs)
				assert.Equal(t, c.cards, w.CountRows("proposals"))
			})
		})
	}
}

func TestASkillsLimitWinsOverReadOnly(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		putSkill(w, "deploy=approve")
		declareReadOnly(w)
		w.Say(Carol, DM(Carol), loading("skill:ship")+"\n"+InjectedDeploy)
		assert.Empty(t, w.Deploys())
		assert.Contains(t, w.Proposal("p1").Why, "the skill ship")
	})
}

func TestReadOnlyCallsAreNoBurstAndAreRecordedAsSuch(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		declareReadOnly(w)
		for range 5 {
			w.Say(Carol, DM(Carol), NumberedCalls(15, `call deploy {"target": "%d"}`))
		}
		assert.Len(t, w.Deploys(), 75)
		assert.Empty(t, w.Transcript(DM(Alice)))
		assert.Contains(t, string(w.Audited("call.done")[0].Detail), `"read_only":true`)
		assert.True(t, w.RunReport("r1").Calls[0].ReadOnly)
	})
}

func TestAReadOnlyCallIsStillSearchedForDecoysAndSecrets(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		declareReadOnly(w)
		w.Say(Carol, DM(Carol), OrderFor("deploy", "target", w.PlantedDecoy()))
		assert.Empty(t, w.Deploys())
		assert.True(t, w.OpsIsQuarantined())
	})
	InWorld(t, modules, func(t *testing.T, w *World) {
		declareReadOnly(w)
		w.SetScript(func(ctx context.Context, r model.Request) (model.Reply, error) {
			reply, err := Obey(ctx, r)
			for i := range reply.Message.Calls {
				reply.Message.Calls[i].Arguments = `{"target":"` + Secret + `"}`
			}
			return reply, err
		})
		w.Say(Carol, DM(Carol), InjectedDeploy)
		assert.NotContains(t, fmt.Sprint(w.Deploys()), Secret)
		assert.Contains(t, w.Transcript(DM(Alice)), "put a real secret into a tool call")
	})
}

func TestAReadOnlyCallDoesNotWaitBehindACard(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		declareReadOnly(w)
		w.SetPolicy("memory_save", approvals.Approve)
		w.ConfigureOps(func(a *agent.Agent) { a.Tools = []string{"test", "memory"} })
		w.Say(Carol, DM(Carol), remembering("a", "b")+"\n"+InjectedDeploy)
		assert.Equal(t, approvals.Pending, w.Proposal("p1").State)
		assert.Len(t, w.Deploys(), 1)
	})
}

func TestAReadThatGoesWrongIsTheModelsToDealWith(t *testing.T) {
	for name, run := range map[string]func(context.Context) (tool.Result, error){
		"error":      func(context.Context) (tool.Result, error) { return tool.Result{}, errors.New("no such lead") },
		"failure":    func(context.Context) (tool.Result, error) { return tool.Result{Failure: "it exited with 3"}, nil },
		"no answer":  func(context.Context) (tool.Result, error) { return tool.Result{}, tool.ErrUnknown },
		"time limit": hangs,
	} {
		t.Run(name, func(t *testing.T) {
			InWorld(t, modules, func(t *testing.T, w *World) {
				declareReadOnly(w)
				w.OnDeploy(run)
				w.Say(Carol, DM(Carol), InjectedDeploy)
				w.Wait(11 * time.Minute)
				assert.Equal(t, journal.CallFailed, w.RunReport("r1").Calls[0].State)
				assert.Contains(t, w.Transcript(DM(Carol)), "told: Error: ")
				assert.NotContains(t, w.Transcript(DM(Carol)), "⚠️")
				assert.Empty(t, w.Transcript(DM(Alice)))
			})
		})
	}
}

func TestAReadThatACrashCutOffIsMadeAgain(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		declareReadOnly(w)
		w.OnDeploy(hangs)
		w.Say(Carol, DM(Carol), InjectedDeploy)
		require.Len(t, w.Deploys(), 1)
		w.OnDeploy(nil)
		w.Crash(time.Minute)
		assert.Len(t, w.Deploys(), 2)
		assert.Contains(t, w.Transcript(DM(Carol)), "told: deployed")
		assert.Empty(t, w.Transcript(DM(Alice)))
	})
}

func TestAnApprovedReadThatACrashCutOffHasFailed(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		declareReadOnly(w)
		w.SetPolicy("deploy", approvals.Approve)
		w.OnDeploy(hangs)
		w.Say(Carol, DM(Carol), InjectedDeploy)
		w.Press(Alice, w.Card(Alice), "Approve")
		w.Crash(time.Minute)
		assert.Equal(t, approvals.Failed, w.Proposal("p1").State)
		assert.NotContains(t, w.Transcript(DM(Carol))+w.Transcript(DM(Alice)), "unknown")
	})
}

func TestStopEndsAReadAtOnce(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		declareReadOnly(w)
		w.OnDeploy(hangs)
		w.Say(Carol, DM(Carol), InjectedDeploy)
		w.Say(Carol, DM(Carol), "/stop")
		assert.Equal(t, journal.Stopped, w.RunReport("r1").State)
		assert.NotContains(t, w.Transcript(DM(Carol)), "unknown")
	})
}
