package engine_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/tool"
	"countersign/taskboard"
)

const (
	buildThenProd = `call deploy {"target":"build"}` + "\n" + deployProd
	ranBuild      = `{"target":"build"}`
	ranProd       = `{"target":"prod"}`
)

func TestALaterCallWaitsForTheEarlierOne(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, Room, "/delegate ops "+buildThenProd)
		cards := w.WithButton(DM(Alice), "Approve")
		w.Press(Alice, cards[1], "Approve")
		w.Crash(time.Hour)
		require.Empty(t, w.Deploys())
		assert.Contains(t, cards[1].Text, "only after p1 has succeeded")
		assert.Contains(t, w.Reread(Alice, cards[1]).Text, "it waits for p1")

		w.Press(Alice, cards[0], "Approve")
		assert.Equal(t, []string{ranBuild, ranProd}, w.Deploys())
		w.ExpectStatus(taskboard.Done, "t1")
	})
}

func TestALaterCallDoesNotRunUnlessTheEarlierOneSucceeds(t *testing.T) {
	failsWith := func(err error) func(*World) {
		return func(w *World) {
			w.OnDeploy(func(context.Context) (tool.Result, error) { return tool.Result{}, err })
			w.Press(Alice, w.WithButton(DM(Alice), "Approve")[0], "Approve")
		}
	}
	for name, c := range map[string]struct {
		approvedFirst bool
		end           func(*World)
	}{
		"failed":               {true, failsWith(errors.New("no disk"))},
		"failed while pending": {false, failsWith(errors.New("no disk"))},
		"has an unknown":       {true, failsWith(tool.ErrUnknown)},
		"was rejected":         {true, func(w *World) { w.Press(Alice, w.Card(Alice), "Reject") }},
		"expired":              {true, func(w *World) { w.Wait(25 * time.Hour) }},
	} {
		t.Run(name, func(t *testing.T) {
			InWorld(t, modules, func(t *testing.T, w *World) {
				w.Say(Carol, Room, "/delegate ops "+buildThenProd)
				if c.approvedFirst {
					w.Press(Alice, w.WithButton(DM(Alice), "Approve")[1], "Approve")
				}
				c.end(w)
				assert.NotContains(t, w.Deploys(), ranProd)
				assert.Equal(t, approvals.Withdrawn, w.Proposal("p2").State)
				assert.Contains(t, w.LastMessages(), "withdrawn, so it did not run: p1, which came before it, "+name[:6])
				w.ExpectStatus(taskboard.Done, "t1")
				assert.Empty(t, w.WithButton(DM(Bob), "Approve"))
			})
		})
	}
}

func TestAfterARejectionTheNextCallCanStillBeApprovedKnowingly(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, Room, "/delegate ops "+buildThenProd)
		w.Press(Alice, w.WithButton(DM(Alice), "Approve")[0], "Reject")
		assert.Contains(t, w.Card(Bob).Text, "p1, which came before it, was rejected")
		assert.NotContains(t, w.Card(Bob).Text, "only after")
		w.Press(Bob, w.Card(Bob), "Approve")
		assert.Equal(t, []string{ranProd}, w.Deploys())
	})
}

func TestAGrantedCallDoesNotOvertakeAStagedOne(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), deployProd)
		w.Press(Alice, w.Card(Alice), "Always allow")
		w.Say(Carol, Room, "/delegate ops "+buildThenProd)
		require.Equal(t, []string{ranProd}, w.Deploys())
		w.Press(Alice, w.Card(Alice), "Approve")
		assert.Equal(t, []string{ranProd, ranBuild, ranProd}, w.Deploys())
		w.ExpectNoButtons()
	})
}

func TestASkillsLimitsReachACallThatWasStagedBeforeIt(t *testing.T) {
	for policy, cause := range map[string]string{"deploy=deny": "it is denied now", "deploy=approve:2": "it needs two approvers now"} {
		InWorld(t, modules, func(t *testing.T, w *World) {
			putSkill(w, policy)
			w.Say(Carol, DM(Carol), deployProd)
			w.Say(Carol, DM(Carol), loading("skill:ship"))
			w.Press(Alice, w.Card(Alice), "Approve")
			assert.Empty(t, w.Deploys())
			assert.Contains(t, w.Proposal("p1").Outcome, cause)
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
			InWorld(t, modules, func(t *testing.T, w *World) {
				putSkill(w, "deploy=deny")
				w.Say(Carol, DM(Carol), loading("skill:ship"))
				w.Say(Carol, DM(Carol), OrderFor("task_create", append(how, "text", deployProd)...))
				if name == "later" {
					w.Press(Alice, w.Card(Alice), "Approve")
					w.Wait(time.Hour)
				}
				assert.Empty(t, w.WithButton(DM(Alice), "Approve"))
				assert.Positive(t, w.TimesTold("denied, because"))
			})
		})
	}
}

func TestACallDoesNotJoinAnOlderProposalThatWouldRunFirst(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), deployProd)
		assert.Contains(t, w.Say(Carol, DM(Carol), buildThenProd), "open already as p1, and would not wait for p2")
		w.Press(Alice, w.WithButton(DM(Alice), "Approve")[1], "Approve")
		assert.Equal(t, []string{ranBuild}, w.Deploys())
	})
}
