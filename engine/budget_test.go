package engine_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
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
	"countersign/engine/model"
	"countersign/engine/modules/digest"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/storetest"
	"countersign/taskboard"
)

const callNano = 300_000_000

// setBudget sets the daily limit, and makes each call reserve and cost $0.30.
func (w *world) setBudget(dollars float64) {
	w.changeSettings(func(r *instance.Settings) {
		r.Budget.DailyUSD = dollars
		for _, a := range r.Agents {
			a.Limits.ResponseTokens, a.Parallel = 1000, 8
		}
	})
	w.setMeter(budget.Rate{Output: 300}, func() model.Usage { return model.Usage{CostNano: callNano, CostKnown: true} })
}

func (w *world) setMeter(rate budget.Rate, meter func() model.Usage) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.rate, w.meter = rate, meter
}

// ownRoom keeps a job from queueing behind others in one conversation.
func ownRoom(job int) channel.Place { return channel.Place{Chat: fmt.Sprint("room", job)} }

func (w *world) spending() control.Budget {
	b, err := w.control.Budget(w.db)
	require.NoError(w.t, err)
	return b
}

func (w *world) runsLookedAt() int {
	n, err := store.Value[int](w.db, `SELECT coalesce(sum(resumes), 0) FROM runs`)
	require.NoError(w.t, err)
	return n
}

func TestBudgetHoldsFiveParallelJobsAcrossARestart(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.setBudget(1)
		w.setScript(answersAfter(time.Second, "finished"))
		for i := range 5 {
			w.say(carol, ownRoom(i), "/delegate ops work")
		}
		assert.Len(t, w.asked(), 3, "under way together")
		assert.NotContains(t, w.text(ownRoom(4)), "waits", "the calls under way may yet cost less")
		for range 2 {
			w.wait(time.Minute)
			assert.Len(t, w.asked(), 3)
			assert.Equal(t, 1, strings.Count(w.text(dm(alice)), "80%"))
			assert.Equal(t, 2, strings.Count(w.text(ownRoom(3))+w.text(ownRoom(4)), "waits: $0.90 of"))
			w.card(alice)
			assert.Regexp(t, `(?s)Spent today: \$0.90 of \$1.00.*ops: \$0.90.*review: \$0.00.*budget: 2 runs`, w.say(alice, room, "/budget"))
			w.crash(time.Minute)
		}
	})
}

func TestBudgetIsNeverOvershotTogether(t *testing.T) {
	for seed := range uint64(5) {
		inWorld(t, func(t *testing.T, w *world) {
			moves := rand.New(rand.NewPCG(seed, 1))
			limit, opsLimit := 1+moves.Float64(), 0.4+moves.Float64()/2
			w.setBudget(limit)
			w.configure(func(a *agent.Agent) { a.DailyUSD = &opsLimit })
			var mu sync.Mutex
			costs, billed := rand.New(rand.NewPCG(seed, 2)), int64(0)
			w.setMeter(budget.Rate{Output: 300}, func() model.Usage {
				mu.Lock()
				defer mu.Unlock()
				cost := callNano/3 + costs.Int64N(callNano*2/3)
				billed += cost
				return model.Usage{CostNano: cost, CostKnown: true}
			})
			w.setScript(answersAfter(time.Second, "finished"))
			for i := range 24 {
				w.say(alice, ownRoom(i), "/delegate "+[]string{"ops", "research", "review"}[moves.IntN(3)]+" work")
				if w.wait(time.Duration(moves.IntN(400)) * time.Millisecond); moves.IntN(16) == 0 {
					w.crash(0)
				}
				b := w.spending()
				require.LessOrEqual(t, b.SpentNano+b.ReservedNano, budget.Nano(limit), "seed %d", seed)
				require.LessOrEqual(t, b.Agents[0].SpentNano+b.Agents[0].ReservedNano, budget.Nano(opsLimit), "seed %d", seed)
			}
			w.wait(time.Minute)
			b := w.spending()
			assert.LessOrEqual(t, b.SpentNano, budget.Nano(limit))
			assert.GreaterOrEqual(t, b.SpentNano, billed)
			assert.Greater(t, b.SpentNano+callNano, budget.Nano(limit), "nothing waits that would fit")
			assert.Zero(t, b.ReservedNano)
		})
	}
}

func TestBudgetOfAnAgentAndOfATask(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.setBudget(10)
		limit := 0.5
		w.configure(func(a *agent.Agent) { a.DailyUSD = &limit })
		assert.Contains(t, w.say(carol, dm(carol), "one"), "told:")
		assert.Contains(t, w.say(carol, dm(carol), "two"), "$0.30 of ops's daily budget of $0.50")
		assert.Contains(t, w.say(bob, room, "/delegate research budget=0.50 call echo {}"), "$0.20 left of its budget of $0.50")
		w.expect(taskboard.Failed, "t1")
		assert.Len(t, w.asked(), 2)
		w.press(alice, w.card(alice), "Approve")
		assert.Len(t, w.asked(), 3)
		assert.Equal(t, budget.Nano(10), w.spending().LimitNano)
	})
}

func TestBudgetKeepsTheLastFifthForPeople(t *testing.T) {
	for name, job := range map[string]string{"scheduled": "call echo {}", "handed on": orderFor("task_create", "assignees", "research", "text", "look")} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.setBudget(0.7)
				w.loadFiles("job", taskFile(job, "schedule: 0 9 * * *"))
				w.wait(10 * time.Hour)
				assert.Len(t, w.asked(), 1)
				assert.Equal(t, map[string]int{"scheduled": 1, "handed on": 2}[name], w.spending().Waiting)
				assert.Contains(t, w.card(alice).Text, "the last fifth is kept for people")
				assert.Contains(t, w.say(carol, dm(carol), "help me"), "told:")
			})
		})
	}
}

func TestBudgetLetsWorkGoOn(t *testing.T) {
	for name, release := range map[string]func(*world){
		"approval": func(w *world) { w.press(alice, w.card(alice), "Approve") },
		"setting":  func(w *world) { w.setBudget(2); w.db.WakeAll(); w.wait(0) },
		"midnight": func(w *world) { w.press(alice, w.card(alice), "Reject"); w.wait(4*time.Hour + time.Second) },
		"downtime": func(w *world) { w.crash(48 * time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.setBudget(0.4)
				w.say(carol, dm(carol), "first")
				assert.Contains(t, w.say(carol, room, "/delegate ops second"), "t1 waits")
				before := w.text(room)
				w.wait(20 * time.Hour)
				assert.Equal(t, before, w.text(room), "told once")
				assert.Empty(t, w.audited("task.nudged"))
				w.card(bob)
				assert.Zero(t, w.runsLookedAt())
				assert.Len(t, w.asked(), 1)
				release(w)
				assert.Len(t, w.asked(), 2)
				assert.Len(t, w.audited("run.done"), 2)
				assert.Len(t, w.audited("budget.waiting"), 1)
			})
		})
	}
}

func TestBudgetWaitEndsWithoutANudgeWhenRunsMustTakeTurns(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.setBudget(0.1)
		w.changeSettings(func(r *instance.Settings) { r.Nudges.InProgress = 30 * time.Minute })
		for i := range 10 {
			w.say(carol, ownRoom(i), "/delegate ops work")
		}
		w.wait(20 * time.Hour)
		w.setScript(answersAfter(4*time.Minute, "finished"))
		w.setBudget(5)
		w.configure(func(a *agent.Agent) { a.Parallel = 1 })
		w.db.WakeAll()
		w.wait(41 * time.Minute)
		assert.Len(t, w.audited("run.done"), 10)
		assert.Empty(t, w.audited("run.stopped"))
		assert.NotContains(t, fmt.Sprint(w.asked()), "Finish it")
	})
}

func TestBudgetWaitCanBeStoppedAndCanceled(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.setBudget(0.1)
		w.say(carol, dm(carol), "hello")
		w.say(bob, room, "/delegate ops work")
		assert.Equal(t, "Waiting for the budget: 2 runs.", control.HoldChecks(w.db)[1].Detail)
		w.say(carol, dm(carol), "/stop")
		w.say(bob, room, "/cancel t1")
		assert.Len(t, w.audited("run.stopped"), 2)
		assert.Len(t, control.HoldChecks(w.db), 1)
		w.press(alice, w.card(alice), "Approve")
		assert.Empty(t, w.asked())
	})
}

func TestBudgetBooksAnInterruptedCallAtItsWorst(t *testing.T) {
	for name, interrupt := range map[string]func(*world){
		"crash": func(w *world) { w.say(carol, dm(carol), "hang"); w.crash(0) },
		"panic": func(w *world) {
			w.setScript(func(context.Context, model.Request) (model.Reply, error) { panic("a fault") })
			w.say(carol, dm(carol), "hello")
			w.wait(time.Minute)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.setBudget(0.5)
				interrupt(w)
				assert.Len(t, w.asked(), 1)
				assert.EqualValues(t, callNano, w.spending().SpentNano)
				assert.Zero(t, w.spending().ReservedNano)
			})
		})
	}
}

func TestBudgetDoesNotHoldAnApprovedCall(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.setBudget(0.7)
		w.say(carol, dm(carol), `call deploy {"target":"prod"}`)
		card := w.card(alice)
		w.say(bob, dm(bob), "call echo {}")
		require.Equal(t, 1, w.spending().Waiting)
		w.press(alice, card, "Approve")
		assert.Len(t, w.deploys(), 1)
		assert.Len(t, w.asked(), 2)
	})
}

func TestBudgetCountsAnUnknownPriceHigh(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.setMeter(budget.GuessedRate, func() model.Usage { return model.Usage{Prompt: 1000, Completion: 1000} })
		w.say(carol, dm(carol), "hello")
		assert.Equal(t, budget.Nano(0.09), w.spending().SpentNano)
	})
	assert.Greater(t, budget.Rate{Output: 1e300}.Cost(1, 1), budget.Nano(1e6))
	assert.Error(t, budget.Config{DailyUSD: math.NaN()}.Check())
}

func TestDoctorNamesAQuarantinedAgent(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		storetest.Write(t, w.db, func(tx *store.Tx) error {
			_, err := guard.Impose(tx, audit.System("guard"), "ops", "a canary left")
			return err
		})
		assert.Equal(t, "ops is quarantined: a canary left", control.HoldChecks(w.db)[1].Detail)
	})
}

func (w *world) setDigest(enabled bool) {
	w.changeSettings(func(r *instance.Settings) { setTable(r, digest.Config{Enabled: enabled, At: 8 * 60}) })
	w.db.WakeAll()
}

func TestDigestComesOnceADay(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		digests := func() int { return strings.Count(w.text(dm(bob)), "Daily digest") }
		w.setBudget(5)
		w.setDigest(true)
		w.say(carol, dm(carol), "hello")
		w.wait(9 * time.Hour)
		assert.Regexp(t, `(?s)in 1 run.*\$0.30 today`, w.text(dm(bob)))
		w.crash(time.Hour)
		assert.Equal(t, 1, digests())
		w.crash(69 * time.Hour) // to 07:00
		assert.Equal(t, 2, digests())
		w.wait(24 * time.Hour)
		assert.Equal(t, 2, digests(), "the late one was that day's")
		w.wait(2 * time.Hour)
		assert.Equal(t, 3, digests())
		w.setDigest(false)
		w.wait(72 * time.Hour)
		assert.Equal(t, 3, digests())
		assert.NotContains(t, w.text(dm(carol)), "Daily digest")
	})
}

func TestDigestHeadExposesAChangedLog(t *testing.T) {
	for name, rewrite := range map[string]bool{"shortened": false, "rewritten": true} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.setDigest(true)
				w.say(carol, dm(carol), "hello")
				w.wait(9 * time.Hour)
				head := regexp.MustCompile(`--head ((\d+):[0-9a-f]{64})`).FindStringSubmatch(w.text(dm(alice)))
				require.NotNil(t, head)
				require.NoError(t, audit.VerifyHead(w.db, head[1]))
				storetest.Write(t, w.db, func(tx *store.Tx) error {
					return errors.Join(tx.Exec(`DROP TRIGGER audit_no_delete`), tx.Exec(`DELETE FROM audit WHERE id >= ?`, head[2]),
						tx.Exec(`UPDATE sqlite_sequence SET seq = (SELECT max(id) FROM audit) WHERE name = 'audit'`))
				})
				if rewrite {
					w.say(carol, dm(carol), "another history")
				}
				_, err := audit.Verify(w.db)
				require.NoError(t, err, "the chain alone looks whole")
				assert.ErrorContains(t, audit.VerifyHead(w.db, head[1]), "rewritten or shortened")
			})
		})
	}
}
