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
	. "countersign/engine/internal/enginetest"
	"countersign/engine/model"
	"countersign/store/text"
	"countersign/taskboard"
)

func TestEachPartOfAFanOutHasADefaultBudget(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.SetBudget(100)
		w.SetScript(neverDone)
		told := w.Say(Carol, Room, "/delegate ops,research,review dig")
		w.ExpectStatus(taskboard.Failed, "t1")
		for _, part := range w.Subtasks("t1") {
			assert.LessOrEqual(t, part.SpentNano, budget.Nano(3), part.ID)
		}
		assert.Contains(t, told, "of its budget of $3.00")
		assert.Contains(t, told, "raise tasks.budget_usd")
	})
}

func TestATaskGoesOnUnderARaisedDefaultBudget(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.SetBudget(100)
		w.ChangeSettings(func(r *instance.Settings) { r.Tasks.BudgetUSD = 0.5 })
		w.Say(Carol, Room, "/delegate ops call echo {}")
		w.ExpectStatus(taskboard.Failed, "t1")
		w.ChangeSettings(func(r *instance.Settings) { r.Tasks.BudgetUSD = 0.6 })
		w.Say(Carol, Room, "/reopen t1")
		w.ExpectStatus(taskboard.Done, "t1")
	})
	assert.ErrorContains(t, taskboard.Config{ConcurrentRuns: 1}.Check(), "dollars above zero")
}

func TestAReopenedTaskShowsWhatAllItsRunsHaveCost(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.SetBudget(100)
		w.Say(Carol, Room, "/delegate ops reply done")
		assert.NotContains(t, w.Say(Carol, Room, "/task t1"), "in all")
		w.Say(Carol, Room, "/reopen t1")
		assert.Contains(t, w.Say(Carol, Room, "/task t1"), "$0.60 in all, $0.30 since its budget started again")
	})
}

func TestAResumedScheduleKeepsWhatItHasSpent(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.SetBudget(100)
		w.Say(Alice, Room, `/schedule ops "0 9 * * *" reply done`)
		w.Wait(Day)
		w.Say(Alice, Room, "/pause t1")
		w.Say(Alice, Room, "/resume t1")
		w.Wait(Day)
		assert.EqualValues(t, 2*CallNano, w.Task("t1").SpentNano)
		w.Say(Alice, Room, "/cancel t1")
		w.Say(Alice, Room, "/reopen t1")
		w.Wait(Day)
		assert.EqualValues(t, 3*CallNano, w.Task("t1").SpentNano)
		assert.EqualValues(t, CallNano, w.Task("t1").AttemptSpentNano)
	})
}

func TestOrdinaryWorkAtAnUnknownPriceFitsTheDefaultBudget(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.SetMeter(budget.GuessedRate, func() model.Usage { return model.Usage{Prompt: 3000, Completion: 300} })
		var orders []string
		for _, text := range []string{"one", "two", "three", "four"} {
			orders = append(orders, OrderFor("task_create", "assignees", "research", "text", text))
		}
		for i := range 5 { // nearly fills the default context
			orders = append(orders, OrderFor("echo", "text", fmt.Sprint(i, "FILL")))
		}
		w.Say(Carol, Room, "/delegate ops "+strings.Join(orders, "\n"))
		w.ExpectStatus(taskboard.Done, "t1", "t2", "t3", "t4", "t5")
	})
}

func TestWorkAtTheLimitGoesOnWhenMidnightDoesNotExist(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		zone, err := text.Zone("America/Santiago")
		require.NoError(t, err)
		w.ChangeSettings(func(r *instance.Settings) { r.Zone = zone })
		w.Crash(time.Until(time.Date(2027, 9, 4, 20, 0, 0, 0, zone)))
		w.SetBudget(0.4)
		w.Say(Carol, DM(Carol), "first")
		assert.Contains(t, w.Say(Carol, Room, "/delegate ops second"), "t1 waits")
		w.Wait(4*time.Hour - time.Second)
		w.ExpectStatus(taskboard.InProgress, "t1")
		w.Card(Alice)
		w.Wait(2 * time.Second)
		w.ExpectStatus(taskboard.Done, "t1")
	})
}

// neverDone makes another call at each step.
func neverDone(_ context.Context, r model.Request) (model.Reply, error) {
	id := fmt.Sprint("c", len(r.Messages))
	reply := Says("")
	reply.Message.Calls = []model.Call{{ID: id, Name: "echo", Arguments: `{"text":"` + id + `"}`}}
	return reply, nil
}
