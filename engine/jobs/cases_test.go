package jobs_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/engine/budget"
	"countersign/engine/control"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/jobs"
	"countersign/engine/retention"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
	"countersign/taskboard"
)

var deployProd = OrderFor("deploy", "target", "prod")

func newest(w *World) jobs.Job { return list(w, jobs.Filter{})[0] }

func TestAJobThatJoinsAProposalTellsItsEndAndCountsNoSecondCard(t *testing.T) {
	inWorld(t, func(t *testing.T, w *World) {
		say(w, Carol, deployProd)
		say(w, Carol, deployProd)
		assert.Equal(t, jobs.Waiting, newest(w).State)
		press(w, Bob, "Approve")

		assert.Equal(t, []jobs.Action{{ID: "p1", Summary: "Deploy to prod", State: "done", Consent: "approved by bob"}}, newest(w).Actions)
		assert.Subset(t, told(w, "r2"), []string{"ops asked for the same call: Deploy to prod", "bob approved it on chat: Deploy to prod", "It ran: Deploy to prod"})
		totals, err := jobs.Sum(w.DB, jobs.Filter{Agent: "ops"})
		require.NoError(t, err)
		assert.Equal(t, []any{2, 1, []jobs.Decider{{Person: Bob, Approved: 1}}}, []any{totals.Jobs, totals.Cards, totals.Deciders})
	})
}

func TestACallUnderAGrantNamesWhoGaveThat(t *testing.T) {
	inWorld(t, func(t *testing.T, w *World) {
		say(w, Carol, deployProd)
		press(w, Bob, "Always allow")
		say(w, Carol, deployProd)
		say(w, Alice, "/revoke g1")
		assert.Equal(t, "allowed by bob, with grant g1", list(w, jobs.Filter{Person: Carol})[0].Actions[0].Consent)
		assert.Contains(t, told(w, "r3"), "ops called (allowed by bob, with grant g1): Deploy to prod")
	})
}

func TestOneApprovalOfTwoIsNoConsent(t *testing.T) {
	inWorld(t, func(t *testing.T, w *World) {
		w.SetPolicy("deploy", approvals.ApproveTwo)
		say(w, Carol, deployProd)
		press(w, Bob, "Approve")
		assert.Equal(t, "1 of 2 approvals, by bob", newest(w).Actions[0].Consent)
		w.Wait(3 * Day)
		assert.Equal(t, "expired", newest(w).State)
	})
}

func TestAFailureCountsAlthoughALaterCallWasWithdrawn(t *testing.T) {
	inWorld(t, func(t *testing.T, w *World) {
		w.OnDeploy(func(context.Context) (tool.Result, error) { return tool.Result{}, errors.New("the disk is full") })
		say(w, Carol, OrderFor("deploy", "target", "staging")+"\n"+deployProd)
		require.NoError(t, w.DecideVia("cli", Bob, "p1", approvals.Yes))
		w.Wait(time.Minute)
		require.Equal(t, approvals.Withdrawn, w.Proposal("p2").State)
		assert.Equal(t, jobs.ActionFailed, newest(w).State)
	})
}

func TestCostAgreesWithTheBudgetAfterACrashAndAcrossMidnight(t *testing.T) {
	inWorld(t, func(t *testing.T, w *World) {
		w.SetMeter(budget.GuessedRate, oneCent)
		w.Say(Carol, DM(Carol), "hello")
		w.Crash(time.Second)
		w.Wait(time.Minute)
		spent, err := budget.SpentOn(w.DB, budget.DayOf(time.Now(), time.UTC), "ops")
		require.NoError(t, err)
		require.Greater(t, spent, int64(cent))
		assert.Equal(t, jobs.Cost{Nano: spent, Unpriced: true}, newest(w).Cost)

		w.Wait(time.Until(time.Now().Truncate(Day).Add(Day)) - 1400*time.Millisecond)
		say(w, Carol, OrderFor("echo", "text", "late"))
		require.Equal(t, "$0.02", newest(w).Dollars())
		totals, err := jobs.Sum(w.DB, jobs.Filter{Agent: "ops", Day: budget.DayOf(time.Now(), time.UTC)})
		require.NoError(t, err)
		assert.Equal(t, []any{1, "$0.01"}, []any{totals.Jobs, totals.Dollars()})
	})
}

func TestAJobWhoseBeginningWasDeletedSaysSo(t *testing.T) {
	inWorld(t, func(t *testing.T, w *World) {
		say(w, Carol, deployProd)
		press(w, Bob, "Approve")
		delegate(w, Carol, taskboard.Spec{Text: "count", Assignees: []string{"ops"}})
		w.Wait(10 * Day)
		ages := retention.DefaultConfig()
		ages.Conversations = 2 * Day
		require.NoError(t, retention.Pruner{Host: w.Host, Config: func() retention.Config { return ages }}.Sweep(t.Context()))
		require.Zero(t, w.CountRows("runs"))

		found := list(w, jobs.Filter{Person: Carol})
		require.Len(t, found, 2)
		assert.Equal(t, []string{"$0.01", "cost unknown", Carol}, []string{found[0].Dollars(), found[1].Dollars(), found[1].From})
		story, err := jobs.Tell(w.DB, "r1")
		require.NoError(t, err)
		assert.True(t, story.Shortened)
	})
}

func TestALongStoryKeepsItsRequest(t *testing.T) {
	inWorld(t, func(t *testing.T, w *World) {
		say(w, Carol, "hello")
		require.NoError(t, w.DB.Write(t.Context(), func(tx *store.Tx) error {
			for range 310 {
				require.NoError(t, audit.Append(tx, audit.Agent("ops", "", "r1"), "call.done", "r1", audit.Detail{"summary": "Read a note"}))
			}
			return nil
		}))
		lines := told(w, "r1")
		assert.Len(t, lines, 301)
		assert.Equal(t, "carol wrote to ops on chat > hello", lines[0])
		assert.Equal(t, "r1", ids(w, jobs.Filter{Person: Carol}))
	})
}

func TestAReviewAndAnAnswerAreToldAsSuch(t *testing.T) {
	inWorld(t, func(t *testing.T, w *World) {
		delegate(w, Carol, taskboard.Spec{Text: "ship", Assignees: []string{"ops"}, Acceptance: "it is shipped"})
		say(w, Carol, OrderFor("ask_human", "question", "Which logs?"))
		require.NoError(t, w.ActVia("cli", Carol, func(tx *store.Tx, by control.Actor) error {
			if _, err := w.Control.Review(tx, by, "t1", true, ""); err != nil {
				return err
			}
			_, err := w.Control.Done(tx, by, "t2", "the old ones")
			return err
		}))
		assert.Contains(t, told(w, "t1"), "carol accepted t1 on the command line")
		assert.Subset(t, told(w, "t2"), []string{"ops asked carol > Which logs?", "carol answered t2 on the command line > the old ones"})
	})
}

func TestASchedulesQuietTurnSaysSoInWords(t *testing.T) {
	inWorld(t, func(t *testing.T, w *World) {
		w.SetScript(AnswersAfter(time.Second, "NOTHING_TO_REPORT"))
		delegate(w, Bob, taskboard.Spec{Text: "count", Assignees: []string{"ops"}, Schedule: "0 3 * * *"})
		w.Wait(4 * time.Hour)
		assert.Equal(t, []string{"The schedule t1 came due, for ops > count", "ops had nothing to report $0.01", "Task t2 is done"}, told(w, "t2"))
	})
}
