package engine_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/engine/tool"
	"countersign/taskboard"
)

const (
	buildThenProd = `call deploy {"target":"build"}` + "\n" + deployProd
	ranBuild      = `{"target":"build"}`
	ranProd       = `{"target":"prod"}`
)

func TestALaterCallWaitsForTheEarlierOne(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.say(carol, room, "/delegate ops "+buildThenProd)
		cards := w.withButton(dm(alice), "Approve")
		w.press(alice, cards[1], "Approve")
		w.crash(time.Hour)
		require.Empty(t, w.deploys())
		assert.Contains(t, cards[1].Text, "only after p1 has succeeded")
		assert.Contains(t, w.now(alice, cards[1]).Text, "it waits for p1")

		w.press(alice, cards[0], "Approve")
		assert.Equal(t, []string{ranBuild, ranProd}, w.deploys())
		w.expect(taskboard.Done, "t1")
	})
}

func TestALaterCallDoesNotRunUnlessTheEarlierOneSucceeds(t *testing.T) {
	failsWith := func(err error) func(*world) {
		return func(w *world) {
			w.onDeploy(func(context.Context) (tool.Result, error) { return tool.Result{}, err })
			w.press(alice, w.withButton(dm(alice), "Approve")[0], "Approve")
		}
	}
	for name, c := range map[string]struct {
		approvedFirst bool
		end           func(*world)
	}{
		"failed":               {true, failsWith(errors.New("no disk"))},
		"failed while pending": {false, failsWith(errors.New("no disk"))},
		"has an unknown":       {true, failsWith(tool.ErrUnknown)},
		"was rejected":         {true, func(w *world) { w.press(alice, w.card(alice), "Reject") }},
		"expired":              {true, func(w *world) { w.wait(25 * time.Hour) }},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.say(carol, room, "/delegate ops "+buildThenProd)
				if c.approvedFirst {
					w.press(alice, w.withButton(dm(alice), "Approve")[1], "Approve")
				}
				c.end(w)
				assert.NotContains(t, w.deploys(), ranProd)
				assert.Equal(t, approvals.Withdrawn, w.proposal("p2").State)
				assert.Contains(t, w.lastRequest(), "withdrawn, so it did not run: p1, which came before it, "+name[:6])
				w.expect(taskboard.Done, "t1")
				assert.Empty(t, w.withButton(dm(bob), "Approve"))
			})
		})
	}
}

func TestAfterARejectionTheNextCallCanStillBeApprovedKnowingly(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.say(carol, room, "/delegate ops "+buildThenProd)
		w.press(alice, w.withButton(dm(alice), "Approve")[0], "Reject")
		assert.Contains(t, w.card(bob).Text, "p1, which came before it, was rejected")
		assert.NotContains(t, w.card(bob).Text, "only after")
		w.press(bob, w.card(bob), "Approve")
		assert.Equal(t, []string{ranProd}, w.deploys())
	})
}

func TestAGrantedCallDoesNotOvertakeAStagedOne(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.say(carol, dm(carol), deployProd)
		w.press(alice, w.card(alice), "Always allow")
		w.say(carol, room, "/delegate ops "+buildThenProd)
		require.Equal(t, []string{ranProd}, w.deploys())
		w.press(alice, w.card(alice), "Approve")
		assert.Equal(t, []string{ranProd, ranBuild, ranProd}, w.deploys())
		w.expectNoButtons()
	})
}

func TestASkillsLimitsReachACallThatWasStagedBeforeIt(t *testing.T) {
	for policy, cause := range map[string]string{"deploy=deny": "it is denied now", "deploy=approve:2": "it needs two approvers now"} {
		inWorld(t, func(t *testing.T, w *world) {
			w.putSkill(policy)
			w.say(carol, dm(carol), deployProd)
			w.say(carol, dm(carol), loading("skill:ship"))
			w.press(alice, w.card(alice), "Approve")
			assert.Empty(t, w.deploys())
			assert.Contains(t, w.proposal("p1").Outcome, cause)
		})
	}
}

func TestASkillsLimitsFollowTheWorkThatIsHandedOn(t *testing.T) {
	for name, how := range map[string][]any{
		"one agent":      {"assignees", []string{"research"}},
		"several agents": {"assignees", []string{"research", "review"}},
		"later":          {"assignees", []string{"research"}, "schedule", "@hourly"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.putSkill("deploy=deny")
				w.say(carol, dm(carol), loading("skill:ship"))
				w.say(carol, dm(carol), orderFor("task_create", append(how, "text", deployProd)...))
				if name == "later" {
					w.press(alice, w.card(alice), "Approve")
					w.wait(time.Hour)
				}
				assert.Empty(t, w.withButton(dm(alice), "Approve"))
				assert.Positive(t, w.timesTold("denied, because"))
			})
		})
	}
}

func TestACallDoesNotJoinAnOlderProposalThatWouldRunFirst(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.say(carol, dm(carol), deployProd)
		assert.Contains(t, w.say(carol, dm(carol), buildThenProd), "open already as p1, and would not wait for p2")
		w.press(alice, w.withButton(dm(alice), "Approve")[1], "Approve")
		assert.Equal(t, []string{ranBuild}, w.deploys())
	})
}
