package taskboard_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/storetest"
	"countersign/taskboard"
)

// crowd returns a board with n tasks for seven agents. Of every ten, two are ready, one
// waits for its time, one is blocked, one waits for a person, and five have ended, three
// of those as runs of the recurring task t1.
func crowd(tb testing.TB, n int) *store.DB {
	db := storetest.Open(tb, audit.Schema, taskboard.Schema)
	storetest.Write(tb, db, func(tx *store.Tx) error {
		return tx.Exec(`WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?1)
			INSERT INTO tasks (id, kind, assignee, status, spec, origin, parent, root, root_run, proposal, lane, due_at, rank, budget,
				result, quiet_since, created_at, updated_at, finished_at)
			SELECT 't' || i, CASE WHEN i = 1 THEN 'recurring' WHEN i % 10 = 4 THEN 'person' ELSE 'work' END,
				iif(i % 10 = 4, '@alice', 'agent' || (i % 7)),
				CASE WHEN i % 10 IN (0, 1, 2) THEN 'todo' WHEN i % 10 = 3 THEN 'blocked' WHEN i % 10 = 4 THEN 'in_progress' ELSE 'done' END,
				json_object('title', 'Task ' || i, 'text', hex(zeroblob(150)), 'assignees', json_array('agent' || (i % 7))), '{"requester":"alice"}',
				iif(i % 10 > 6, 't1', ''), iif(i % 10 > 6, 't1', 't' || i), '', '', 'lane' || (i % 1000),
				iif(i % 10 = 1, ?2 + (i - 1000) * 1000, 0), ?2 - i * 7919 % 100000, 1000000,
				iif(i % 10 > 4, hex(zeroblob(200)), ''), ?2, ?2, ?2, iif(i % 10 > 4, ?2 - (?1 - i) * 60000, 0) FROM n`, n, tx.Now)
	})
	return db
}

func errOf[T any](_ T, err error) error { return err }

// BenchmarkScale fails if the median of a lookup among 100,000 tasks is over 5 ms, or over
// twice that among 10,000. The boards take turns, so that a busy machine slows both alike.
func BenchmarkScale(b *testing.B) {
	const page = 50
	boards := []*store.DB{crowd(b, 10_000), crowd(b, 100_000)}
	now := time.Now()
	var agents []string
	for i := range 7 {
		agents = append(agents, fmt.Sprint("agent", i))
	}
	for _, lookup := range []struct {
		name string
		run  func(store.Querier) error
	}{
		{"NextDue", func(q store.Querier) error { return errOf(taskboard.NextDue(q)) }},
		{"Due", func(q store.Querier) error { return errOf(taskboard.Due(q, now, page)) }},
		{"ReadyAssignees", func(q store.Querier) error { return errOf(taskboard.ReadyAssignees(q, taskboard.Work)) }},
		{"NextWork", func(q store.Querier) error {
			_, found, err := taskboard.NextWork(q, agents, []string{"agent0 lane0", "agent1 lane10", "agent2 lane2"})
			require.True(b, found)
			return err
		}},
		{"Current", func(q store.Querier) error { return errOf(taskboard.Current(q, page)) }},
		{"Latest", func(q store.Querier) error { return errOf(taskboard.Latest(q, page)) }},
		{"Get", func(q store.Querier) error { return errOf(taskboard.Get(q, "5000")) }},
		{"CountOpen", func(q store.Querier) error { return errOf(taskboard.CountOpen(q)) }},
		{"Children", func(q store.Querier) error { return errOf(taskboard.Children(q, "t1", page)) }},
		{"OpenChildren", func(q store.Querier) error { return errOf(taskboard.OpenChildren(q, "t1")) }},
		{"FundsOf", func(q store.Querier) error { return errOf(taskboard.FundsOf(q, "t1")) }},
		{"Dependents", func(q store.Querier) error { return errOf(taskboard.Dependents(q, "t2")) }},
		{"OpenQuestions", func(q store.Querier) error { return errOf(taskboard.OpenQuestions(q, relay.Address{Person: "alice"})) }},
		{"AgentsAbove", func(q store.Querier) error { return errOf(taskboard.AgentsAbove(q, "t9")) }},
		{"MadeUnder", func(q store.Querier) error { return errOf(taskboard.MadeUnder(q, "r1")) }},
	} {
		b.Run(lookup.name, func(b *testing.B) {
			var took [2][]time.Duration
			for b.Loop() {
				for i, db := range boards {
					start := time.Now()
					require.NoError(b, lookup.run(db))
					took[i] = append(took[i], time.Since(start))
				}
			}
			small, large := median(took[0]), median(took[1])
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(small.Seconds()*1e6, "µs/10k")
			b.ReportMetric(large.Seconds()*1e6, "µs/100k")
			require.Less(b, large, 5*time.Millisecond)
			require.LessOrEqual(b, large, 2*small)
		})
	}
}

func median(times []time.Duration) time.Duration {
	slices.Sort(times)
	return times[len(times)/2]
}
