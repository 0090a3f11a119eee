package jobs_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/budget"
	"countersign/engine/control"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/jobs"
	"countersign/engine/model"
	"countersign/engine/module"
	"countersign/engine/modules/tasks"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/taskboard"
)

const cent = 1e7

func oneCent() model.Usage {
	return model.Usage{Prompt: 10, Completion: 1, CostNano: cent, CostKnown: true}
}

// inWorld runs a test in which each model call takes a second and costs a cent.
func inWorld(t *testing.T, test func(*testing.T, *World)) {
	InWorld(t, module.Set{tasks.Module{}}, func(t *testing.T, w *World) {
		w.SetMeter(budget.Rate{}, oneCent)
		w.SetScript(func(ctx context.Context, r model.Request) (model.Reply, error) {
			time.Sleep(time.Second)
			reply, err := Obey(ctx, r)
			if len(reply.Message.Calls) == 0 {
				reply = Says("That is all.")
			}
			return reply, err
		})
		test(t, w)
	})
}

func say(w *World, person, text string) {
	w.Say(person, DM(person), text)
	w.Wait(time.Minute)
}

func press(w *World, person, label string) {
	w.Press(person, w.Card(person), label)
	w.Wait(time.Minute)
}

func delegate(w *World, person string, spec taskboard.Spec) {
	require.NoError(w.T, w.ActVia("cli", person, func(tx *store.Tx, by control.Actor) error {
		_, err := w.Delegate(tx, by, spec)
		return err
	}))
	w.Wait(time.Minute)
}

func list(w *World, f jobs.Filter) []jobs.Job {
	require.NoError(w.T, jobs.Index(w.T.Context(), w.DB, w.Settings().Zone))
	found, err := jobs.List(w.DB, f, 0, -1)
	require.NoError(w.T, err)
	return found
}

func ids(w *World, f jobs.Filter) string {
	var all []string
	for _, j := range list(w, f) {
		all = append(all, j.ID)
	}
	return strings.Join(all, " ")
}

func told(w *World, id string) (lines []string) {
	story, err := jobs.Tell(w.DB, id)
	require.NoError(w.T, err)
	for _, s := range story.Steps {
		line := strings.TrimSuffix(s.Text+": "+s.What, ": ")
		if s.Quote != "" {
			line += " > " + s.Quote
		}
		if s.Cost != nil {
			line += " " + s.Cost.Dollars()
		}
		lines = append(lines, line)
	}
	return lines
}

func TestAStoryGoesFromTheMessageToTheReport(t *testing.T) {
	inWorld(t, func(t *testing.T, w *World) {
		order := OrderFor("echo", "text", "hello") + "\n" + OrderFor("deploy", "target", "prod")
		say(w, Carol, order)
		assert.Equal(t, jobs.Waiting, list(w, jobs.Filter{})[0].State)
		press(w, Bob, "Approve")

		want := []string{
			"carol wrote to ops on chat > " + order,
			`ops called: Call echo with {"text":"hello"}`,
			"ops asked alice, bob for approval: Deploy to prod",
			"ops said > That is all. $0.02",
			"The message reached carol on chat",
			"bob approved it on chat: Deploy to prod",
			"It ran: Deploy to prod",
			"ops reported > That is all. $0.01",
			"The message reached carol on chat",
		}
		for _, part := range []string{"r1", "P1", "t1", "r2"} {
			assert.Equal(t, want, told(w, part), part)
		}
		found := list(w, jobs.Filter{})
		require.Len(t, found, 1)
		j := found[0]
		assert.Equal(t, []any{"r1", "carol on chat", "done", 2, 1, "$0.03", "That is all."}, []any{j.ID, j.From, j.State, j.Calls, j.Cards, j.Dollars(), j.Result})
		assert.Equal(t, []jobs.Action{{ID: "p1", Summary: "Deploy to prod", State: "done", Consent: "approved by bob"}}, j.Actions)

		_, err := jobs.Tell(w.DB, "t99")
		assert.True(t, refusal.Is(err))
	})
}

func TestWhatFailedOrWasRejectedDoesNotLookDone(t *testing.T) {
	inWorld(t, func(t *testing.T, w *World) {
		w.OnDeploy(func(context.Context) (tool.Result, error) { return tool.Result{}, errors.New("the disk is full") })
		say(w, Carol, OrderFor("deploy", "target", "one"))
		press(w, Alice, "Approve")
		say(w, Carol, OrderFor("deploy", "target", "two"))
		press(w, Bob, "Reject")

		found := list(w, jobs.Filter{})
		assert.Equal(t, []jobs.Action{{ID: "p2", Summary: "Deploy to two", State: "rejected", Consent: "rejected by bob"}}, found[0].Actions)
		assert.Equal(t, []jobs.Action{{ID: "p1", Summary: "Deploy to one", State: "failed", Consent: "approved by alice"}}, found[1].Actions)
		assert.Equal(t, jobs.ActionFailed, found[1].State)
		assert.Contains(t, told(w, "p1"), "It failed: Deploy to one > the disk is full")

		w.SetScript(BreaksDown)
		say(w, Carol, "anything")
		assert.Equal(t, "failed", list(w, jobs.Filter{})[0].State)
	})
}

// aBusyWeek makes jobs of each kind on two days, and returns those days.
func aBusyWeek(w *World) (first, second budget.Day) {
	first = budget.DayOf(time.Now(), time.UTC)
	say(w, Carol, "Wie läuft CheckoutErrors? 数据库很慢")                                        // r1
	say(w, Alice, OrderFor("ask_agent", "agent", "research", "question", "why is it slow")) // r2, with t1
	delegate(w, Carol, taskboard.Spec{Text: OrderFor("deploy", "target", "prod"), Assignees: []string{"ops"}})
	delegate(w, Bob, taskboard.Spec{Text: "the nightly walrus count", Assignees: []string{"review"}, Schedule: "0 3 * * *"})
	w.Wait(23 * time.Hour)
	w.Press(Bob, w.WithButton(DM(Bob), "Approve")[0], "Approve")
	w.Wait(5 * time.Hour)
	return first, budget.DayOf(time.Now(), time.UTC)
}

func TestFiltersAndTotals(t *testing.T) {
	inWorld(t, func(t *testing.T, w *World) {
		first, second := aBusyWeek(w)
		for want, filters := range map[string][]jobs.Filter{
			"t6 t4 t2 r2 r1": {{}},
			"t2 r2 r1":       {{Agent: "ops"}, {Agent: "ops", Day: first}},
			"r2":             {{Agent: "research"}, {Person: "Alice"}, {Search: "why slow"}, {Search: "t1"}},
			"t6 t4 t2":       {{Person: Bob}},
			"t6":             {{Day: second}, {Day: second, Agent: "review", Person: Bob, Search: "walrus"}},
			"r1":             {{Search: "lauft"}, {Search: `"checkout`}, {Search: "checkouterrors"}, {Search: "error"}, {Search: "很慢"}, {Search: "checkout (läuft) *"}},
			"":               {{Agent: "ops", Day: second}, {Search: "job"}, {Search: "slow OR walrus"}, {Search: "慢很"}, {Person: "nobody"}},
		} {
			for _, f := range filters {
				assert.Equal(t, want, ids(w, f), "%+v", f)
			}
		}
		for _, search := range []string{"?!", strings.Repeat("a", 201)} {
			_, err := jobs.List(w.DB, jobs.Filter{Search: search}, 0, 1)
			assert.True(t, refusal.Is(err), search)
		}

		spend, err := budget.Since(w.DB, first)
		require.NoError(t, err)
		require.Len(t, spend, 4)
		for _, s := range spend {
			var shares int64
			for _, j := range list(w, jobs.Filter{Agent: s.Agent, Day: s.Day}) {
				shares += j.Share.Nano
			}
			assert.Equal(t, s.Nano, shares, "the history agrees with the budget on %s and %s", s.Agent, s.Day)
		}
		totals, err := jobs.Sum(w.DB, jobs.Filter{Agent: "ops", Day: first})
		require.NoError(t, err)
		assert.Equal(t, jobs.Totals{Jobs: 3, Cost: jobs.Cost{Nano: 7 * cent}, Cards: 1, Deciders: []jobs.Decider{{Person: Bob, Approved: 1}}}, totals)
		shared := list(w, jobs.Filter{Agent: "research"})[0]
		assert.Equal(t, "$0.01 of $0.04", shared.Share.Dollars()+" of "+shared.Dollars())
		rate, err := jobs.CardRateOf(w.DB, "ops", first)
		require.NoError(t, err)
		assert.Equal(t, jobs.CardRate{Jobs: 3, Cards: 1}, rate)

		var paged []string
		for before := int64(0); ; {
			page, err := jobs.List(w.DB, jobs.Filter{}, before, 2)
			require.NoError(t, err)
			if len(page) == 0 {
				break
			}
			for _, j := range page {
				paged, before = append(paged, j.ID), j.Number
			}
		}
		assert.Equal(t, "t6 t4 t2 r2 r1", strings.Join(paged, " "))
	})
}

func TestAnUpgradeFindsTheJobsThatTheTriggersWould(t *testing.T) {
	inWorld(t, func(t *testing.T, w *World) {
		aBusyWeek(w)
		delegate(w, Alice, taskboard.Spec{Text: OrderFor("deploy", "target", "both"), Assignees: []string{"ops", "research"}})
		const membership = `SELECT id || ' in ' || job FROM job_parts ORDER BY id`
		want, err := store.Values[string](w.DB, membership)
		require.NoError(t, err)
		wantJobs := list(w, jobs.Filter{})

		path, err := store.Value[string](w.DB, `SELECT file FROM pragma_database_list`)
		require.NoError(t, err)
		drops, err := store.Values[string](w.DB, `SELECT printf('DROP %s IF EXISTS %s;', type, name) FROM sqlite_schema
			WHERE type != 'index' AND (name GLOB 'job_*' OR name GLOB '*_causes' OR name IN ('jobs', 'jobs_text'))`)
		require.NoError(t, err)
		script, err := fs.ReadFile(jobs.Schema, "migrations/0001_jobs.sql")
		require.NoError(t, err)
		db, err := sql.Open("sqlite", path)
		require.NoError(t, err)
		_, err = db.Exec(strings.Join(drops, "") + string(script))
		require.NoError(t, errors.Join(err, db.Close()))

		got, err := store.Values[string](w.DB, membership)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		assert.Equal(t, wantJobs, list(w, jobs.Filter{}))
	})
}

func TestRetentionLeavesNoWordInTheIndex(t *testing.T) {
	inWorld(t, func(t *testing.T, w *World) {
		say(w, Carol, "My salary is confidential.\n"+OrderFor("deploy", "target", "prod"))
		press(w, Bob, "Approve")
		require.Equal(t, "r1", ids(w, jobs.Filter{Search: "salary"}))

		saveLate, err := jobs.ReadEntry(w.DB, "r1")
		require.NoError(t, err)
		w.SweepAfter(40, 30)
		require.NoError(t, w.DB.Write(t.Context(), saveLate), "a page that had read the job just before")
		for _, table := range []string{"jobs", "jobs_text", "job_shares", "job_parts", "jobs_text_data WHERE instr(block, CAST('salary' AS BLOB))"} {
			assert.Zero(t, w.CountRows(table), table)
		}
	})
}

func TestATaskForLaterIsListedFromWhenItRuns(t *testing.T) {
	inWorld(t, func(t *testing.T, w *World) {
		delegate(w, Carol, taskboard.Spec{Text: "later", Assignees: []string{"ops"}, At: time.Now().Add(48 * time.Hour)})
		say(w, Carol, "now")
		assert.Equal(t, "r1", ids(w, jobs.Filter{}))
		w.Wait(48 * time.Hour)
		assert.Equal(t, "t1 r1", ids(w, jobs.Filter{}))
	})
}

func TestADamagedRowKeepsNoOtherJobOut(t *testing.T) {
	inWorld(t, func(t *testing.T, w *World) {
		for i := range 30 {
			delegate(w, Carol, taskboard.Spec{Text: fmt.Sprint("task ", i), Assignees: []string{"ops"}})
		}
		require.NoError(t, w.DB.Write(t.Context(), func(tx *store.Tx) error { return tx.Exec(`UPDATE tasks SET spec = '{"text": 1}' WHERE id = 't7'`) }))
		say(w, Carol, "hello")
		require.NoError(t, w.DB.Write(t.Context(), func(tx *store.Tx) error { return tx.Exec(`DELETE FROM conversations WHERE scope = ''`) }))
		assert.Len(t, list(w, jobs.Filter{}), 31)
		assert.Contains(t, list(w, jobs.Filter{Search: "t7"})[0].Title, "cannot be read")
		indexed, err := jobs.IsIndexed(w.DB)
		require.NoError(t, err)
		assert.True(t, indexed)
	})
}

func TestADayIsThatOfTheZone(t *testing.T) {
	tokyo, err := time.LoadLocation("Asia/Tokyo")
	require.NoError(t, err)
	now := time.Date(2027, 1, 4, 20, 0, 0, 0, time.UTC)
	for typed, want := range map[string]budget.Day{"": "", "Today": "2027-01-05", "yesterday": "2027-01-04", "2027-1-5": "2027-01-05", "2026-12-31": "2026-12-31"} {
		day, err := jobs.ParseDay(typed, now, tokyo)
		require.NoError(t, err)
		assert.Equal(t, want, day)
	}
	_, err = jobs.ParseDay("05/01/2027", now, tokyo)
	assert.ErrorContains(t, err, "like 2027-01-05")
}
