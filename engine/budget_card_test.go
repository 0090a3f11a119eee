package engine_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/budget"
	. "countersign/engine/internal/enginetest"
)

func TestACardToRaiseABudgetEndsWithTheSettingThatItIsAbout(t *testing.T) {
	for name, takeEffect := range map[string]func(*World){
		"reload":  func(w *World) { w.DB.WakeAll(); w.Wait(0) },
		"restart": func(w *World) { w.Crash(0) },
	} {
		t.Run(name, func(t *testing.T) {
			InWorld(t, modules, func(t *testing.T, w *World) {
				w.SetBudget(0.1)
				w.Say(Carol, DM(Carol), "hello")
				first := w.Card(Alice)

				w.ConfigureOps(func(a *agent.Agent) { a.Description = "nothing to do with money" })
				takeEffect(w)
				assert.Equal(t, approvals.Pending, w.Proposal("p1").State)

				w.SetBudget(0.2)
				takeEffect(w)
				assert.Contains(t, w.Reread(Alice, first).Text, "daily_usd has been changed")
				assert.Contains(t, w.Card(Alice).Text, "daily budget of $0.20", "that is still too little")

				w.SetBudget(2)
				takeEffect(w)
				assert.Empty(t, w.WithButton(DM(Alice), "Approve"))
				assert.Contains(t, w.Transcript(DM(Carol)), "told:")
				assert.Equal(t, budget.Nano(2), spending(w).LimitNano)
			})
		})
	}
}

func TestACardToRaiseAnAgentsBudgetEndsWithItsLimit(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		limit := 0.1
		w.SetBudget(5)
		w.ConfigureOps(func(a *agent.Agent) { a.DailyUSD = &limit })
		w.Say(Carol, DM(Carol), "hello")

		w.SetBudget(10)
		w.DB.WakeAll()
		w.Wait(0)
		assert.Equal(t, approvals.Pending, w.Proposal("p1").State, "the instance's limit is not what it waits for")

		w.ConfigureOps(func(a *agent.Agent) { a.DailyUSD = nil })
		w.DB.WakeAll()
		w.Wait(0)
		assert.Equal(t, approvals.Withdrawn, w.Proposal("p1").State)
	})
}

func TestALimitThatIsSetBackGetsACardAgain(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		for _, step := range []struct {
			dailyUSD float64
			cards    int
		}{{0.1, 1}, {2, 0}, {0.1, 1}} {
			w.SetBudget(step.dailyUSD)
			w.DB.WakeAll()
			w.Say(Carol, DM(Carol), "hello")
			assert.Len(t, w.WithButton(DM(Alice), "Approve"), step.cards, step.dailyUSD)
		}
	})
}
