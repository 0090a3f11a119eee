package engine_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/budget"
	"countersign/engine/instance"
	"countersign/engine/model"
	"countersign/engine/modules/digest"
	"countersign/store/text"
	"countersign/taskboard"
)

func TestEachPartOfAFanOutHasADefaultBudget(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.setBudget(100)
		w.setScript(neverDone)
		told := w.say(carol, room, "/delegate ops,research,review dig")
		w.expect(taskboard.Failed, "t1")
		for _, part := range w.below("t1") {
			assert.LessOrEqual(t, part.SpentNano, budget.Nano(3), part.ID)
		}
		assert.Contains(t, told, "of its budget of $3.00")
		assert.Contains(t, told, "raise tasks.budget_usd")
	})
}

func TestATaskGoesOnUnderARaisedDefaultBudget(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.setBudget(100)
		w.changeSettings(func(r *instance.Settings) { r.Tasks.BudgetUSD = 0.5 })
		w.say(carol, room, "/delegate ops call echo {}")
		w.expect(taskboard.Failed, "t1")
		w.changeSettings(func(r *instance.Settings) { r.Tasks.BudgetUSD = 0.6 })
		w.say(carol, room, "/reopen t1")
		w.expect(taskboard.Done, "t1")
	})
	assert.ErrorContains(t, taskboard.Config{ConcurrentRuns: 1}.Check(), "dollars above zero")
}

func TestARunThatRepeatsACallMakesOneTask(t *testing.T) {
	for name, order := range map[string]string{
		"task_create": orderFor("task_create", "assignees", "research", "text", "look"),
		"fan-out":     orderFor("task_create", "assignees", []string{"research", "review"}, "text", "look"),
		"ask_agent":   orderFor("ask_agent", "agent", "research", "question", "why?"),
		"ask_human":   orderFor("ask_human", "question", "why?"),
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.say(carol, dm(carol), strings.Repeat(order+"\n", 3))
				made, err := taskboard.MadeUnder(w.db, "r1")
				require.NoError(t, err)
				assert.Len(t, made, map[bool]int{false: 1, true: 3}[name == "fan-out"])
				assert.Equal(t, 1, w.timesTold("made this very task already, as t1"))

				w.say(bob, dm(bob), order)
				assert.Len(t, w.audited("task.created"), 2*len(made), "another request makes its own")
			})
		})
	}
}

func TestATaskThatItsRunCanceledCanBeMadeAgain(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		ask := orderFor("ask_human", "question", "why?")
		w.say(carol, dm(carol), ask+"\n"+orderFor("task_update", "id", "t1", "status", "canceled")+"\n"+ask)
		w.expect(taskboard.Canceled, "t1")
		w.expect(taskboard.InProgress, "t2")
	})
}

func TestOrdinaryWorkAtAnUnknownPriceFitsTheDefaultBudget(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.setMeter(budget.GuessedRate, func() model.Usage { return model.Usage{Prompt: 3000, Completion: 300} })
		var orders []string
		for _, text := range []string{"one", "two", "three", "four"} {
			orders = append(orders, orderFor("task_create", "assignees", "research", "text", text))
		}
		for i := range 5 { // nearly fills the default context
			orders = append(orders, orderFor("echo", "text", fmt.Sprint(i, "FILL")))
		}
		w.say(carol, room, "/delegate ops "+strings.Join(orders, "\n"))
		w.expect(taskboard.Done, "t1", "t2", "t3", "t4", "t5")
	})
}

func TestAnAgentCannotGrantMoreThanTheDefaultBudget(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.say(carol, dm(carol), orderFor("task_create", "assignees", "research", "text", "look", "budget_usd", 50))
		assert.Empty(t, w.audited("task.created"))
		assert.Contains(t, w.card(alice).Text, "$50.00")
		w.press(alice, w.card(alice), "Approve")
		assert.Equal(t, budget.Nano(50), w.task("t2").BudgetNano)
	})
}

func TestWorkAtTheLimitGoesOnWhenMidnightDoesNotExist(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		zone, err := text.Zone("America/Santiago")
		require.NoError(t, err)
		w.changeSettings(func(r *instance.Settings) { r.Zone = zone })
		w.crash(time.Until(time.Date(2027, 9, 4, 20, 0, 0, 0, zone)))
		w.setBudget(0.4)
		w.say(carol, dm(carol), "first")
		assert.Contains(t, w.say(carol, room, "/delegate ops second"), "t1 waits")
		w.wait(4*time.Hour - time.Second)
		w.expect(taskboard.InProgress, "t1")
		w.card(alice)
		w.wait(2 * time.Second)
		w.expect(taskboard.Done, "t1")
	})
}

func TestDigestKeepsItsDaysAcrossAGapInTheClock(t *testing.T) {
	for name, c := range map[string]struct {
		zone string
		from time.Time
		at   text.Clock
		// digests includes a late one at the start, which stands for that day's.
		digests int
	}{
		"the gap starts the day": {"America/Santiago", time.Date(2027, 9, 3, 12, 0, 0, 0, time.UTC), 30, 5},
		"the gap ends the day":   {"America/Nuuk", time.Date(2027, 3, 26, 12, 0, 0, 0, time.UTC), 23*60 + 30, 4},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				zone, err := text.Zone(c.zone)
				require.NoError(t, err)
				w.crash(time.Until(c.from))
				w.setBudget(5)
				w.changeSettings(func(r *instance.Settings) { r.Zone = zone; setTable(r, digest.Config{Enabled: true, At: c.at}) })
				for day := range 4 {
					w.db.WakeAll()
					for range day + 1 {
						w.say(carol, dm(carol), "hello")
					}
					w.wait(24 * time.Hour)
				}
				assert.Len(t, w.audited("digest.sent"), c.digests)
				if c.at == 30 {
					assert.Regexp(t, `(?s)\$0.30 yesterday.*\$0.60 yesterday.*\$0.90 yesterday.*\$1.20 yesterday`, w.text(dm(bob)))
				}
			})
		})
	}
}

// neverDone makes another call at each step.
func neverDone(_ context.Context, r model.Request) (model.Reply, error) {
	id := fmt.Sprint("c", len(r.Messages))
	reply := says("")
	reply.Message.Calls = []model.Call{{ID: id, Name: "echo", Arguments: `{"text":"` + id + `"}`}}
	return reply, nil
}
