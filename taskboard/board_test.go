package taskboard_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/storetest"
	"countersign/taskboard"
)

var (
	by     = audit.System("test")
	keeper = taskboard.NewBoard(relay.NewOutbox(func() relay.Config { return relay.Config{} }))
)

// A board is a real database on fake time.
type board struct {
	*store.DB
	t *testing.T
}

func onBoard(t *testing.T, test func(*testing.T, board)) {
	synctest.Test(t, func(t *testing.T) { test(t, board{storetest.Open(t, audit.Schema, relay.Schema, taskboard.Schema), t}) })
}

func job(blockers ...string) taskboard.Spec {
	return taskboard.Spec{Text: "Do it", Assignees: []string{"ops"}, BlockedBy: blockers}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (b board) get(id string) taskboard.Task { return must(taskboard.Get(b.DB, id)) }

func (b board) do(change func(*store.Tx) error) {
	b.t.Helper()
	storetest.Write(b.t, b.DB, change)
}

func (b board) add(spec taskboard.Spec, parent string) (made taskboard.Task) {
	b.do(func(tx *store.Tx) (err error) {
		made, err = taskboard.Create(tx, by, taskboard.Task{Spec: spec, Parent: parent})
		return err
	})
	return made
}

func (b board) claim(id string) (claimed bool) {
	b.do(func(tx *store.Tx) (err error) {
		claimed, err = taskboard.Claim(tx, by, b.get(id), "")
		return err
	})
	return claimed
}

func (b board) end(id string, status taskboard.Status, result string) {
	b.do(func(tx *store.Tx) error { return errOf(keeper.End(tx, by, id, status, result, "")) })
}

func (b board) reopen(id string) {
	b.do(func(tx *store.Tx) error { return keeper.Reopen(tx, by, b.get(id), "") })
}

func (b board) next(busyLanes ...string) string {
	t, _, err := taskboard.NextWork(b.DB, []string{"ops", "review"}, busyLanes)
	require.NoError(b.t, err)
	return t.ID
}

func TestPriorityGoesFirstUntilAWaitMakesUpForIt(t *testing.T) {
	for wait, want := range map[time.Duration]string{59 * time.Minute: "t2", 61 * time.Minute: "t1"} {
		onBoard(t, func(t *testing.T, b board) {
			b.add(job(), "")
			time.Sleep(wait)
			urgent := b.add(taskboard.Spec{Text: "Now", Assignees: []string{"review"}, Priority: 2}, "")
			assert.Equal(t, want, b.next())
			assert.Equal(t, "t1", b.next(urgent.BusyLane()))
		})
	}
}

func TestOnlyAReadyTaskIsClaimedAndOnlyOnce(t *testing.T) {
	onBoard(t, func(t *testing.T, b board) {
		later := job()
		later.At = time.Now().Add(time.Hour)
		assert.True(t, b.claim(b.add(job(), "").ID))
		assert.False(t, b.claim("t1"))
		assert.False(t, b.claim(b.add(job("t1"), "").ID))
		assert.False(t, b.claim(b.add(later, "").ID))
	})
}

func TestCyclesAreRefused(t *testing.T) {
	onBoard(t, func(t *testing.T, b board) {
		b.add(job(), "")
		b.add(job("t1"), "")
		b.add(job("2"), "")
		b.add(job(), "t1")
		for id, blocker := range map[string]string{"t1": "t3", "t2": "t2", "t4": "t3"} {
			err := b.Write(t.Context(), func(tx *store.Tx) error { return taskboard.Block(tx, by, b.get(id), []string{blocker}, "") })
			assert.ErrorContains(t, err, "that is a cycle", id)
		}
	})
}

func TestReopenDropsLostBlockersAndHoldsUpDependents(t *testing.T) {
	onBoard(t, func(t *testing.T, b board) {
		b.add(job(), "")
		b.add(job(), "")
		b.add(job("t1", "t2"), "")
		b.end("t1", taskboard.Failed, "")
		b.end("t2", taskboard.Done, "")
		b.reopen("t3")
		assert.Equal(t, "todo", b.get("t3").Standing())
		assert.Equal(t, 1, must(taskboard.CountOpen(b.DB)))
		b.reopen("t2")
		assert.Equal(t, "blocked by t2", b.get("t3").Standing())
		assert.Equal(t, 2, must(taskboard.CountOpen(b.DB)))
	})
}

func TestSpentCountsEveryAttemptAndTheBudgetOnlyTheLast(t *testing.T) {
	onBoard(t, func(t *testing.T, b board) {
		spent := func(id string) []int64 { return []int64{b.get(id).SpentNano, b.get(id).AttemptSpentNano} }
		spend := func(id string, cost int64) { b.do(func(tx *store.Tx) error { return taskboard.Spend(tx, id, cost) }) }
		b.add(taskboard.Spec{Text: "Lead", Assignees: []string{"ops"}, BudgetNano: 100}, "")
		b.add(taskboard.Spec{Text: "Help", Assignees: []string{"ops"}, BudgetNano: 40}, "t1")
		for _, cost := range []int64{20, 10} {
			spend("t2", cost)
			b.end("t2", taskboard.Failed, "")
			b.reopen("t2")
		}
		spend("t2", 5)
		assert.Equal(t, []int64{35, 5}, spent("t2"))
		assert.Equal(t, taskboard.Funds{Budget: 40, Left: 35}, must(taskboard.FundsOf(b.DB, "t2")))
		assert.Equal(t, []int64{35, 35}, spent("t1"), "the task above has had one attempt")

		b.end("t2", taskboard.Done, "")
		b.end("t1", taskboard.Done, "")
		b.reopen("t1")
		spend("t1", 7)
		assert.Equal(t, []int64{42, 7}, spent("t1"))
		assert.Equal(t, taskboard.Funds{Budget: 100, Left: 93}, must(taskboard.FundsOf(b.DB, "t1")))
	})
}

func TestACollectorSharesItsBudgetAndWaitsForAReopenedPart(t *testing.T) {
	onBoard(t, func(t *testing.T, b board) {
		b.add(taskboard.Spec{Text: "Judge", Assignees: []string{"ops", "review"}, BudgetNano: 101}, "")
		b.do(func(tx *store.Tx) error { return keeper.Start(tx, by, b.get("t1")) })
		b.do(func(tx *store.Tx) error { return taskboard.Spend(tx, "t2", 20) })
		assert.Equal(t, taskboard.Funds{Budget: 50, Left: 30}, must(taskboard.FundsOf(b.DB, "t2")))
		assert.Equal(t, taskboard.Funds{Budget: 101, Left: 1}, must(taskboard.FundsOf(b.DB, "t1")))

		b.end("t2", taskboard.Done, "")
		b.do(func(tx *store.Tx) error { return taskboard.StopAwaiting(tx, "t1", "t2") })
		assert.EqualValues(t, 31, must(taskboard.FundsOf(b.DB, "t1")).Left, "what a part did not spend comes back")
		b.do(func(tx *store.Tx) error { return taskboard.Spend(tx, "t3", 50) })
		assert.True(t, must(taskboard.FundsOf(b.DB, "t3")).Spent())
		assert.False(t, must(taskboard.FundsOf(b.DB, "")).Spent())

		b.reopen("t2")
		assert.Equal(t, []string{"t2", "t3"}, b.get("t1").WaitingFor)
	})
}

func (b board) stalls(n taskboard.Nudges) (stalls []taskboard.Stall, next time.Time) {
	b.do(func(tx *store.Tx) (err error) {
		stalls, next, err = taskboard.TakeStalls(n, tx, func(taskboard.Task) bool { return false })
		return err
	})
	require.True(b.t, next.IsZero() || next.After(time.Now()), "the scheduler would spin")
	return stalls, next
}

func TestAStallGetsFourNudgesAtMost(t *testing.T) {
	for _, periods := range []taskboard.Nudges{taskboard.DefaultNudges(), {}} {
		onBoard(t, func(t *testing.T, b board) {
			b.claim(b.add(job(), "").ID)
			b.add(job("t1"), "")
			var nudged []string
			for range 20 {
				stalls, next := b.stalls(periods)
				for _, s := range stalls {
					nudged = append(nudged, s.ID)
				}
				time.Sleep(time.Until(next))
			}
			assert.Equal(t, []string{"t1", "t1", "t1", "t1"}, nudged)
		})
	}
}

func TestASnoozeReplacesAnEarlierOne(t *testing.T) {
	onBoard(t, func(t *testing.T, b board) {
		b.claim(b.add(job(), "").ID)
		for i, snooze := range []time.Duration{100 * time.Hour, time.Hour} {
			b.do(func(tx *store.Tx) error { return keeper.Snooze(tx, by, b.get("t1"), snooze, "") })
			time.Sleep(3 * time.Hour)
			stalls, _ := b.stalls(taskboard.DefaultNudges())
			assert.Len(t, stalls, i)
		}
	})
}

func TestMessageSearchTakesAnyText(t *testing.T) {
	onBoard(t, func(t *testing.T, b board) {
		for _, m := range []taskboard.Message{
			{From: "ops", To: "review", Text: `Is "db-1" near full, or not?`},
			{From: "research", To: "ops", Text: "Die Größe ist 90% (full)"},
		} {
			b.do(func(tx *store.Tx) error { return taskboard.AddMessage(tx, m) })
		}
		for search, want := range map[string]int{
			"": 2, "FULL": 2, `"db-1`: 1, "NEAR full": 1, "OR NOT": 1, "größe 90%": 1, "(full": 2, "full\x00db": 1, "full - near": 1,
			"text:full": 0, "ful*": 0, `"`: 0, "*": 0, "\xff": 0, "' OR 1 --": 1,
		} {
			assert.Len(t, must(taskboard.Messages(b.DB, taskboard.MessageFilter{Search: search}, 10)), want, "%q", search)
		}
		assert.Len(t, must(taskboard.Messages(b.DB, taskboard.MessageFilter{Agent: "ops", Other: "research", Search: "full"}, 10)), 1)
	})
}
