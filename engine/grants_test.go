package engine_test

import (
	"context"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/control"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/model"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/taskboard"
)

var codeOnCard = regexp.MustCompile(`/reject (\w+)`)

// inGrantWorld is a web world in which deploy needs approval.
func inGrantWorld(t *testing.T, test func(*testing.T, *WebWorld)) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.SetPolicy("deploy", approvals.Approve)
		test(t, w)
	})
}

// allowFor types always with the code of the person's open card.
func allowFor(w *World, person, term string) string {
	code := codeOnCard.FindStringSubmatch(w.OnlyCard(DM(person), "Reject").Text)[1]
	return w.Say(person, DM(person), "/always "+code+" "+term)
}

func deployTo(target, text string) string { return OrderFor("deploy", "target", target, "text", text) }

// giveOps gives ops a task that stays open for as long as one of its calls waits for a card.
func giveOps(w *World, text string) {
	require.NoError(w.T, w.ActVia("cli", Carol, func(tx *store.Tx, by control.Actor) error {
		_, err := w.Delegate(tx, by, taskboard.Spec{Text: text, Assignees: []string{"ops"}})
		return err
	}))
	w.Wait(0)
}

// onceMore is a model that answers its next input with a call of deploy, and then only talks.
func onceMore(args string) Script {
	var called atomic.Bool
	return func(context.Context, model.Request) (model.Reply, error) {
		reply := Says("Done.")
		if !called.Swap(true) {
			reply.Message.Calls = []model.Call{{ID: "again", Name: "deploy", Arguments: args}}
		}
		return reply, nil
	}
}

func TestAGrantForAnHourEndsThenAlsoAcrossARestart(t *testing.T) {
	for name, pass := range map[string]func(*World, time.Duration){"running": (*World).Wait, "stopped": (*World).Crash} {
		t.Run(name, func(t *testing.T) {
			inGrantWorld(t, func(t *testing.T, w *WebWorld) {
				w.Ask(deployTo("prod", "one"))
				card := w.Card(Alice)
				assert.Regexp(t, `/always \w+ \[1h\] – allows every deploy call by ops for prod`, card.Text)
				w.Press(Alice, card, "Allow 1 hour")
				assert.Contains(t, w.Reread(Alice, card).Text, "with such calls allowed for 1h (g1)")
				assert.Contains(t, w.Ask("/grants"), ", until Sat 1 Jan 2000 01:00 UTC")

				pass(w.World, time.Hour-time.Second)
				w.Ask(deployTo("prod", "two"))
				assert.Len(t, w.Deploys(), 2)

				pass(w.World, time.Second)
				assert.Contains(t, w.Ask("/grants"), "There are no grants")
				w.Ask(deployTo("prod", "three"))
				w.Card(Alice)
				assert.Len(t, w.Deploys(), 2)
				assert.Len(t, w.Audited("grant.ended"), 1)
				assert.Zero(t, w.CountRows("grants"))
			})
		})
	}
}

func TestATermThatCannotBeGivenApprovesNothing(t *testing.T) {
	inGrantWorld(t, func(t *testing.T, w *WebWorld) {
		w.Ask(deployTo("prod", "one"))
		for term, want := range map[string]string{
			"soon": "does not say how long", "0": "does not say how long", "-1h": "does not say how long", "1h please": "does not say how long",
			"task": "is not an agent's work on a task",
		} {
			assert.Contains(t, allowFor(w.World, Alice, term), want, term)
		}
		assert.Empty(t, w.Deploys())
		assert.Contains(t, allowFor(w.World, Alice, "90 m"), "Approved p1, and such calls for 1h 30m")
		assert.Contains(t, w.Say(Alice, DM(Alice), "/revoke g1"), "needs approval again")
		w.Ask(deployTo("prod", "two"))
		w.Card(Alice)
	})
}

func TestAShortGrantLeavesALastingOneAlone(t *testing.T) {
	inGrantWorld(t, func(t *testing.T, w *WebWorld) {
		w.Ask(deployTo("prod", "one") + "\n" + deployTo("prod", "two") + "\n" + deployTo("prod", "three"))
		cards := w.WithButton(DM(Alice), "Approve")
		require.Len(t, cards, 3)
		w.Press(Alice, cards[0], "Always allow")
		w.Press(Alice, cards[1], "Allow 1 hour")
		w.Press(Alice, cards[2], "Allow 1 hour")
		assert.Contains(t, w.Say(Alice, DM(Alice), "/revoke g3"), "still allows")
		w.Wait(2 * time.Hour)
		assert.Contains(t, w.AskElsewhere("/grants"), "g1: every deploy call by ops for prod, until revoked")
		assert.Equal(t, 1, w.CountRows("grants"))
	})
}

func TestAGrantForATaskCoversOnlyThatAndEndsWithIt(t *testing.T) {
	inGrantWorld(t, func(t *testing.T, w *WebWorld) {
		giveOps(w.World, deployTo("prod", "one")+"\n"+deployTo("test", "holds the task open"))
		card := w.WithButton(DM(Alice), "Approve")[0]
		assert.Equal(t, []string{"Approve", "Reject", "Always allow", "Allow 1 hour", "Allow for task", "Details"}, card.Buttons)
		w.Press(Alice, card, "Allow for task")
		w.Crash(time.Minute)
		assert.Contains(t, w.Ask("/grants"), "until task t1 ends")

		for task, want := range map[string]approvals.Rule{"t1": approvals.Auto, "t9": approvals.Approve, "": approvals.Approve} {
			got, err := approvals.Evaluate(w.DB, approvals.Query{Agent: "ops", Tool: "deploy", Scope: "prod", Default: approvals.Approve, Task: task})
			require.NoError(t, err)
			assert.Equal(t, want, got.Rule, task)
		}
		w.Say(Alice, DM(Alice), "/cancel t1")
		assert.Contains(t, w.Ask("/grants"), "There are no grants")
		assert.Len(t, w.Audited("grant.ended"), 1)
	})
}

func TestATasksNextCallRunsUnderItsGrant(t *testing.T) {
	inGrantWorld(t, func(t *testing.T, w *WebWorld) {
		giveOps(w.World, deployTo("prod", "one"))
		w.SetScript(onceMore(`{"target":"prod","text":"two"}`))
		w.Press(Alice, w.Card(Alice), "Allow for task")
		w.ExpectNoCard()
		assert.Len(t, w.Deploys(), 2)
		w.ExpectStatus(taskboard.Done, "t1")
		assert.Zero(t, w.CountRows("grants"))
	})
}

func TestAfterForeignTextAGrantCoversOnlyTheIdenticalCall(t *testing.T) {
	inGrantWorld(t, func(t *testing.T, w *WebWorld) {
		w.Ask(w.Reading("news"))
		w.Ask(deployTo("prod", "one"))
		card := w.Card(Alice)
		assert.Equal(t, []string{"Approve", "Reject", "Allow 1 hour", "Details"}, card.Buttons)
		assert.Regexp(t, `/always \w+ 1h – allows only this identical call, up to 20 more times`, card.Text)
		assert.Contains(t, allowFor(w.World, Alice, ""), "add a duration")
		assert.Contains(t, allowFor(w.World, Alice, "25h"), "at most 24h")
		assert.Contains(t, allowFor(w.World, Alice, "1h"), "only this identical call")

		w.Ask(deployTo("prod", "other"))
		w.Press(Alice, w.Card(Alice), "Reject")
		w.AskElsewhere(deployTo("prod", "unmarked"))
		w.Press(Alice, w.Card(Alice), "Reject")
		assert.Contains(t, w.AskElsewhere("/grants"), "the identical deploy call by ops (Deploy to prod), until Sat 1 Jan 2000 01:00 UTC, for at most 20 more calls")
		assert.NotContains(t, w.Say(Alice, Room, "/grants"), "prod")

		for range 20 {
			w.Wait(time.Minute) // the detectors would take a burst for an attack
			w.Ask(deployTo("prod", "one"))
			w.ExpectNoCard()
		}
		assert.Len(t, w.Deploys(), 21)
		w.Ask(deployTo("prod", "one"))
		w.Card(Alice)
		assert.Len(t, w.Audited("grant.ended"), 1)
	})
}

func TestAGrantFromAnUnmarkedCardDoesNotHoldAfterForeignText(t *testing.T) {
	inGrantWorld(t, func(t *testing.T, w *WebWorld) {
		w.Ask(deployTo("prod", "one"))
		w.Press(Alice, w.Card(Alice), "Allow 1 hour")
		w.Ask(w.Reading("news"))
		w.Ask(deployTo("prod", "one"))
		w.Card(Alice)
		assert.Len(t, w.Deploys(), 1)
	})
}

func TestARepeatThatWaitsItsTurnNeedsItsGrantWhenItStarts(t *testing.T) {
	inGrantWorld(t, func(t *testing.T, w *WebWorld) {
		w.Ask(w.Reading("news"))
		w.Ask(deployTo("prod", "one"))
		w.Press(Alice, w.Card(Alice), "Allow 1 hour")
		w.Ask(deployTo("test", "first") + "\n" + deployTo("prod", "one"))
		w.Wait(time.Hour)
		w.Approve()
		assert.Len(t, w.Deploys(), 2)
		assert.Contains(t, w.Proposal("p3").Outcome, "the grant that allowed it no longer holds")
	})
}

func TestAnUnknownOutcomeIsNotRepeatedUnderAGrant(t *testing.T) {
	inGrantWorld(t, func(t *testing.T, w *WebWorld) {
		w.OnDeploy(func(context.Context) (tool.Result, error) { return tool.Result{}, tool.ErrUnknown })
		w.Ask(w.Reading("news"))
		w.Ask(deployTo("prod", "one"))
		w.SetScript(onceMore(`{"target":"prod","text":"one"}`))
		w.Press(Alice, w.Card(Alice), "Allow 1 hour")
		assert.Len(t, w.Deploys(), 1)
		assert.Equal(t, []string{"Approve", "Reject", "Details"}, w.Card(Alice).Buttons)
	})
}

func TestNoGrantGetsRoundARuleOnWhoDecides(t *testing.T) {
	yes := true
	for name, rule := range map[string]approvals.Condition{
		"two approvals": {Rule: approvals.ApproveTwo}, "not_requester": {NotRequester: &yes}, "named approvers": {Approvers: []string{Alice}},
	} {
		for _, marked := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				inGrantWorld(t, func(t *testing.T, w *WebWorld) {
					if marked {
						w.Ask(w.Reading("news"))
					}
					w.Ask(deployTo("prod", "one"))
					w.Press(Alice, w.Card(Alice), "Allow 1 hour")
					rule.Tool = "deploy"
					w.ConfigureOps(func(a *agent.Agent) { a.Rules = []approvals.Condition{rule} })
					w.Ask(deployTo("prod", "one"))
					assert.Equal(t, []string{"Approve", "Reject", "Details"}, w.Card(Alice).Buttons)
					assert.Contains(t, allowFor(w.World, Alice, "1h"), "not offered")
					assert.Len(t, w.Deploys(), 1)
				})
			})
		}
	}
}

func TestARestoreKeepsOnlyTheGrantsThatLast(t *testing.T) {
	inGrantWorld(t, func(t *testing.T, w *WebWorld) {
		giveOps(w.World, deployTo("a", "")+"\n"+deployTo("b", "")+"\n"+deployTo("c", "")+"\n"+deployTo("d", ""))
		cards := w.WithButton(DM(Alice), "Approve")
		for i, label := range []string{"Always allow", "Allow 1 hour", "Allow for task"} {
			w.Press(Alice, cards[i], label)
		}
		require.Equal(t, 3, w.CountRows("grants"))
		require.NoError(t, w.ActVia("cli", "", func(tx *store.Tx, by control.Actor) error {
			lines, err := w.Control.Restored(tx, by.Audit)
			assert.Contains(t, lines, "Grant g1: every deploy call by ops for a")
			return err
		}))
		assert.Equal(t, 1, w.CountRows("grants"))
		assert.Len(t, w.Audited("grant.ended"), 2)
	})
}

func TestAWebhooksIdenticalCallCanBeAllowedForAnHour(t *testing.T) {
	inRunbookWorld(t, approvals.Auto, func(t *testing.T, w runbookWorld) {
		fromAlerts := func(t *taskboard.Task) { fromOutside(t); t.Event = &taskboard.Event{Webhook: "alerts"} }
		w.give("restart service=nginx", fromAlerts)
		assert.NotContains(t, w.Card(Alice).Buttons, "Allow for task")
		w.Press(Alice, w.Card(Alice), "Allow 1 hour")
		w.ExpectStatus(taskboard.Done, w.give("restart service=nginx", fromAlerts))
		w.ExpectStatus(taskboard.InProgress, w.give("restart service=checkout", fromAlerts))
		assert.Equal(t, []string{"nginx", "nginx"}, w.calls())
	})
}
