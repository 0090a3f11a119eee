package engine_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/budget"
)

func TestACardToRaiseABudgetEndsWithTheSettingThatItIsAbout(t *testing.T) {
	for name, takeEffect := range map[string]func(*world){
		"reload":  func(w *world) { w.db.WakeAll(); w.wait(0) },
		"restart": func(w *world) { w.crash(0) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.setBudget(0.1)
				w.say(carol, dm(carol), "hello")
				first := w.card(alice)

				w.configure(func(a *agent.Agent) { a.Description = "nothing to do with money" })
				takeEffect(w)
				assert.Equal(t, approvals.Pending, w.proposal("p1").State)

				w.setBudget(0.2)
				takeEffect(w)
				assert.Contains(t, w.now(alice, first).Text, "daily_usd has been changed")
				assert.Contains(t, w.card(alice).Text, "daily budget of $0.20", "that is still too little")

				w.setBudget(2)
				takeEffect(w)
				assert.Empty(t, w.withButton(dm(alice), "Approve"))
				assert.Contains(t, w.text(dm(carol)), "told:")
				assert.Equal(t, budget.Nano(2), w.spending().LimitNano)
			})
		})
	}
}

func TestACardToRaiseAnAgentsBudgetEndsWithItsLimit(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		limit := 0.1
		w.setBudget(5)
		w.configure(func(a *agent.Agent) { a.DailyUSD = &limit })
		w.say(carol, dm(carol), "hello")

		w.setBudget(10)
		w.db.WakeAll()
		w.wait(0)
		assert.Equal(t, approvals.Pending, w.proposal("p1").State, "the instance's limit is not what it waits for")

		w.configure(func(a *agent.Agent) { a.DailyUSD = nil })
		w.db.WakeAll()
		w.wait(0)
		assert.Equal(t, approvals.Withdrawn, w.proposal("p1").State)
	})
}

func TestALimitThatIsSetBackGetsACardAgain(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		for _, step := range []struct {
			dailyUSD float64
			cards    int
		}{{0.1, 1}, {2, 0}, {0.1, 1}} {
			w.setBudget(step.dailyUSD)
			w.db.WakeAll()
			w.say(carol, dm(carol), "hello")
			assert.Len(t, w.withButton(dm(alice), "Approve"), step.cards, step.dailyUSD)
		}
	})
}
