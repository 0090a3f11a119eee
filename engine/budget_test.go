package engine_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals/guard"
	"countersign/channel"
	"countersign/engine/agent"
	"countersign/engine/budget"
	"countersign/engine/control"
	"countersign/engine/instance"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/model"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/storetest"
	"countersign/taskboard"
)

// ownRoom keeps a job from queueing behind others in one conversation.
func ownRoom(job int) channel.Place { return channel.Place{Chat: fmt.Sprint("room", job)} }

func spending(w *World) control.Budget {
	b, err := w.Control.Budget(w.DB)
	require.NoError(w.T, err)
	return b
}

func runsLookedAt(w *World) int {
	n, err := store.Value[int](w.DB, `SELECT coalesce(sum(resumes), 0) FROM runs`)
	require.NoError(w.T, err)
	return n
}

func TestBudgetHoldsFiveParallelJobsAcrossARestart(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.SetBudget(1)
		w.SetScript(AnswersAfter(time.Second, "finished"))
		for i := range 5 {
			w.Say(Carol, ownRoom(i), "/delegate ops work")
		}
		assert.Len(t, w.Requests(), 3, "under way together")
		assert.NotContains(t, w.Transcript(ownRoom(4)), "waits", "the calls under way may yet cost less")
		for range 2 {
			w.Wait(time.Minute)
			assert.Len(t, w.Requests(), 3)
			assert.Equal(t, 1, strings.Count(w.Transcript(DM(Alice)), "80%"))
			assert.Equal(t, 2, strings.Count(w.Transcript(ownRoom(3))+w.Transcript(ownRoom(4)), "waits: $0.90 of"))
			w.Card(Alice)
			assert.Regexp(t, `(?s)Spent today: \$0.90 of \$1.00.*ops: \$0.90.*review: \$0.00.*budget: 2 runs`, w.Say(Alice, Room, "/budget"))
			w.Crash(time.Minute)
		}
	})
}

func TestBudgetIsNeverOvershotTogether(t *testing.T) {
	for seed := range uint64(5) {
		InWorld(t, modules, func(t *testing.T, w *World) {
			moves := rand.New(rand.NewPCG(seed, 1))
			limit, opsLimit := 1+moves.Float64(), 0.4+moves.Float64()/2
			w.SetBudget(limit)
			w.ConfigureOps(func(a *agent.Agent) { a.DailyUSD = &opsLimit })
			var mu sync.Mutex
			costs, billed := rand.New(rand.NewPCG(seed, 2)), int64(0)
			w.SetMeter(budget.Rate{Output: 300}, func() model.Usage {
				mu.Lock()
				defer mu.Unlock()
				cost := CallNano/3 + costs.Int64N(CallNano*2/3)
				billed += cost
				return model.Usage{CostNano: cost, CostKnown: true}
			})
			w.SetScript(AnswersAfter(time.Second, "finished"))
			for i := range 24 {
				w.Say(Alice, ownRoom(i), "/delegate "+[]string{"ops", "research", "review"}[moves.IntN(3)]+" work")
				if w.Wait(time.Duration(moves.IntN(400)) * time.Millisecond); moves.IntN(16) == 0 {
					w.Crash(0)
				}
				b := spending(w)
				require.LessOrEqual(t, b.SpentNano+b.ReservedNano, budget.Nano(limit), "seed %d", seed)
				require.LessOrEqual(t, b.Agents[0].SpentNano+b.Agents[0].ReservedNano, budget.Nano(opsLimit), "seed %d", seed)
			}
			w.Wait(time.Minute)
			b := spending(w)
			assert.LessOrEqual(t, b.SpentNano, budget.Nano(limit))
			assert.GreaterOrEqual(t, b.SpentNano, billed)
			assert.Greater(t, b.SpentNano+CallNano, budget.Nano(limit), "nothing waits that would fit")
			assert.Zero(t, b.ReservedNano)
		})
	}
}

func TestBudgetOfAnAgentAndOfATask(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.SetBudget(10)
		limit := 0.5
		w.ConfigureOps(func(a *agent.Agent) { a.DailyUSD = &limit })
		assert.Contains(t, w.Say(Carol, DM(Carol), "one"), "told:")
		assert.Contains(t, w.Say(Carol, DM(Carol), "two"), "$0.30 of ops's daily budget of $0.50")
		assert.Contains(t, w.Say(Bob, Room, "/delegate research budget=0.50 call echo {}"), "$0.20 left of its budget of $0.50")
		w.ExpectStatus(taskboard.Failed, "t1")
		assert.Len(t, w.Requests(), 2)
		w.Press(Alice, w.Card(Alice), "Approve")
		assert.Len(t, w.Requests(), 3)
		assert.Equal(t, budget.Nano(10), spending(w).LimitNano)
	})
}

func TestBudgetKeepsTheLastFifthForPeople(t *testing.T) {
	for name, job := range map[string]string{"scheduled": "call echo {}", "handed on": OrderFor("task_create", "assignees", "research", "text", "look")} {
		t.Run(name, func(t *testing.T) {
			InWorld(t, modules, func(t *testing.T, w *World) {
				w.SetBudget(0.7)
				w.LoadTaskFiles("job", TaskFile(job, "schedule: 0 9 * * *"))
				w.Wait(10 * time.Hour)
				assert.Len(t, w.Requests(), 1)
				assert.Equal(t, map[string]int{"scheduled": 1, "handed on": 2}[name], spending(w).Waiting)
				assert.Contains(t, w.Card(Alice).Text, "the last fifth is kept for people")
				assert.Contains(t, w.Say(Carol, DM(Carol), "help me"), "told:")
			})
		})
	}
}

func TestBudgetLetsWorkGoOn(t *testing.T) {
	for name, release := range map[string]func(*World){
		"approval": func(w *World) { w.Press(Alice, w.Card(Alice), "Approve") },
		"setting":  func(w *World) { w.SetBudget(2); w.DB.WakeAll(); w.Wait(0) },
		"midnight": func(w *World) { w.Press(Alice, w.Card(Alice), "Reject"); w.Wait(4*time.Hour + time.Second) },
		"downtime": func(w *World) { w.Crash(48 * time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			InWorld(t, modules, func(t *testing.T, w *World) {
				w.SetBudget(0.4)
				w.Say(Carol, DM(Carol), "first")
				assert.Contains(t, w.Say(Carol, Room, "/delegate ops second"), "t1 waits")
				before := w.Transcript(Room)
				w.Wait(20 * time.Hour)
				assert.Equal(t, before, w.Transcript(Room), "told once")
				assert.Empty(t, w.Audited("task.nudged"))
				w.Card(Bob)
				assert.Zero(t, runsLookedAt(w))
				assert.Len(t, w.Requests(), 1)
				release(w)
				assert.Len(t, w.Requests(), 2)
				assert.Len(t, w.Audited("run.done"), 2)
				assert.Len(t, w.Audited("budget.waiting"), 1)
			})
		})
	}
}

func TestBudgetWaitEndsWithoutANudgeWhenRunsMustTakeTurns(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.SetBudget(0.1)
		w.ChangeSettings(func(r *instance.Settings) { r.Nudges.InProgress = 30 * time.Minute })
		for i := range 10 {
			w.Say(Carol, ownRoom(i), "/delegate ops work")
		}
		w.Wait(20 * time.Hour)
		w.SetScript(AnswersAfter(4*time.Minute, "finished"))
		w.SetBudget(5)
		w.ConfigureOps(func(a *agent.Agent) { a.Parallel = 1 })
		w.DB.WakeAll()
		w.Wait(41 * time.Minute)
		assert.Len(t, w.Audited("run.done"), 10)
		assert.Empty(t, w.Audited("run.stopped"))
		assert.NotContains(t, fmt.Sprint(w.Requests()), "Finish it")
	})
}

func TestBudgetWaitCanBeStoppedAndCanceled(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.SetBudget(0.1)
		w.Say(Carol, DM(Carol), "hello")
		w.Say(Bob, Room, "/delegate ops work")
		assert.Equal(t, "Waiting for the budget: 2 runs.", control.HoldChecks(w.DB)[1].Detail)
		w.Say(Carol, DM(Carol), "/stop")
		w.Say(Bob, Room, "/cancel t1")
		assert.Len(t, w.Audited("run.stopped"), 2)
		assert.Len(t, control.HoldChecks(w.DB), 1)
		w.Press(Alice, w.Card(Alice), "Approve")
		assert.Empty(t, w.Requests())
	})
}

func TestBudgetBooksAnInterruptedCallAtItsWorst(t *testing.T) {
	for name, interrupt := range map[string]func(*World){
		"crash": func(w *World) { w.Say(Carol, DM(Carol), "hang"); w.Crash(0) },
		"panic": func(w *World) {
			w.SetScript(func(context.Context, model.Request) (model.Reply, error) { panic("a fault") })
			w.Say(Carol, DM(Carol), "hello")
			w.Wait(time.Minute)
		},
	} {
		t.Run(name, func(t *testing.T) {
			InWorld(t, modules, func(t *testing.T, w *World) {
				w.SetBudget(0.5)
				interrupt(w)
				assert.Len(t, w.Requests(), 1)
				assert.EqualValues(t, CallNano, spending(w).SpentNano)
				assert.Zero(t, spending(w).ReservedNano)
			})
		})
	}
}

func TestBudgetDoesNotHoldAnApprovedCall(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.SetBudget(0.7)
		w.Say(Carol, DM(Carol), `call deploy {"target":"prod"}`)
		card := w.Card(Alice)
		w.Say(Bob, DM(Bob), "call echo {}")
		require.Equal(t, 1, spending(w).Waiting)
		w.Press(Alice, card, "Approve")
		assert.Len(t, w.Deploys(), 1)
		assert.Len(t, w.Requests(), 2)
	})
}

func TestBudgetCountsAnUnknownPriceHigh(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.SetMeter(budget.GuessedRate, func() model.Usage { return model.Usage{Prompt: 1000, Completion: 1000} })
		w.Say(Carol, DM(Carol), "hello")
		assert.Equal(t, budget.Nano(0.09), spending(w).SpentNano)
	})
	assert.Greater(t, budget.Rate{Output: 1e300}.Cost(1, 1), budget.Nano(1e6))
	assert.Error(t, budget.Config{DailyUSD: math.NaN()}.Check())
}

func TestDoctorNamesAQuarantinedAgent(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		storetest.Write(t, w.DB, func(tx *store.Tx) error {
			_, err := guard.Impose(tx, audit.System("guard"), "ops", "a canary left")
			return err
		})
		assert.Equal(t, "ops is quarantined: a canary left", control.HoldChecks(w.DB)[1].Detail)
	})
}
