package taskboard_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
)

func checkReader[T any](t *testing.T, read func(string) (T, error), right map[string]T, wrong ...string) {
	t.Helper()
	for typed, want := range right {
		assert.Equal(t, want, must(read(typed)), typed)
	}
	for _, typed := range wrong {
		assert.True(t, refusal.Is(errOf(read(typed))), typed)
	}
}

func TestTypedValues(t *testing.T) {
	checkReader(t, taskboard.ParsePriority, map[string]int{"URGENT": 2, "low": -1, "-100": -100}, "", "101", "1.5", "soon")
	checkReader(t, taskboard.ParseBudget, map[string]int64{"$0.50": 5e8, "0.29": 29e7}, "", "0", "-1", "NaN", "Inf", "0,50", "1e7")
	checkReader(t, taskboard.ParseCatchUp, map[string]time.Duration{"True": 0, "no": time.Minute, "2h": 2 * time.Hour}, "", "0s", "-1h", "maybe")
	checkReader(t, taskboard.ParseWaitFor, map[string]taskboard.WaitFor{"Majority": taskboard.Majority}, "", "any")
	for nano, want := range map[int64]string{0: "$0.00", 5e8: "$0.50", 1_500_000: "$0.0015", 1000: "$0.000001"} {
		assert.Equal(t, want, text.Dollars(nano))
	}
}

func TestAssigneesMustExist(t *testing.T) {
	names := taskboard.Names{Agents: []string{"ops", "research"}, People: []string{"alice"}}
	assert.Equal(t, []string{"ops", "@new:research", "@alice", "@human"}, must(names.Assignees("Ops, @new:research", "@Alice", "@human")))
	for typed, hint := range map[string]string{"ops,reserch": "research", "@ops": "without the @", "alice": "write @alice", "@alise": "alice"} {
		assert.ErrorContains(t, errOf(names.Assignees(typed)), hint)
	}
}
