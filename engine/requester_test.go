package engine_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/channel/people"
	"countersign/engine/agent"
	"countersign/engine/control"
	"countersign/engine/instance"
	. "countersign/engine/internal/enginetest"
	"countersign/store"
	"countersign/taskboard"
)

var (
	isSet, isUnset = true, false
	byAnother      = approvals.Condition{NotRequester: &isSet}
)

// handingOn orders an agent to give the assignees a task with that text.
func handingOn(assignees, text string, more ...any) string {
	return OrderFor("task_create", append([]any{"assignees", assignees, "text", text}, more...)...)
}

func TestWhoeverAskedCannotApprove(t *testing.T) {
	say := func(w *World, person, text string) { w.Say(person, DM(person), text) }
	ways := map[string]func(w *World){
		"in their chat": func(w *World) { say(w, Alice, deployProd) },
		"in a room":     func(w *World) { w.Say(Alice, Room, "@bot "+deployProd) },
		"by a task":     func(w *World) { w.Say(Alice, Room, "/delegate ops "+deployProd) },
		"by a task from the command line": func(w *World) {
			require.NoError(w.T, w.ActVia("cli", Alice, func(tx *store.Tx, by control.Actor) error {
				_, err := w.Delegate(tx, by, taskboard.Spec{Text: deployProd, Assignees: []string{"ops"}})
				return err
			}))
		},
		"by a part of a task": func(w *World) { say(w, Alice, "/delegate ops,@erin "+deployProd) },
		"by a subtask":        func(w *World) { say(w, Alice, "/delegate ops "+handingOn("research", deployProd)) },
		"by a question":       func(w *World) { say(w, Alice, OrderFor("ask_agent", "agent", "research", "question", deployProd)) },
		"by a schedule": func(w *World) {
			say(w, Alice, `/schedule ops "0 3 * * *" `+deployProd)
			w.Wait(4 * time.Hour)
		},
		"by running another's schedule": func(w *World) {
			say(w, erin, `/schedule ops "0 3 * * *" `+deployProd)
			say(w, Alice, "/now t1")
		},
		"by reopening another's task": func(w *World) {
			say(w, erin, "/delegate ops hello")
			say(w, Alice, "/reopen t1 "+deployProd)
		},
		"by a comment": func(w *World) {
			say(w, Bob, "/pause")
			say(w, erin, "/delegate ops hello")
			say(w, Alice, "/comment t1 "+deployProd)
			say(w, Bob, "/resume")
		},
		"by a comment that makes a schedule": func(w *World) {
			say(w, Bob, "/pause")
			say(w, erin, "/delegate ops hello")
			say(w, Alice, "/comment t1 "+handingOn("research", deployProd, "schedule", "0 3 * * *"))
			say(w, Bob, "/resume")
			w.Press(Alice, w.Card(Alice), "Approve")
			w.Wait(4 * time.Hour)
		},
		"by an answer in another's task": func(w *World) {
			say(w, erin, "/delegate ops "+handingOn("@alice", "What now?"))
			say(w, Alice, "/done t2 "+deployProd+"\n")
		},
		"by an answer in another's chat": func(w *World) {
			say(w, erin, handingOn("@alice", "What now?"))
			say(w, Alice, "/done t1 "+deployProd+"\n")
		},
		"by asking for the same call": func(w *World) {
			say(w, erin, deployProd)
			say(w, Alice, deployProd)
		},
	}
	for name, ask := range ways {
		t.Run(name, func(t *testing.T) {
			inTeam(t, byAnother, func(t *testing.T, w *World) {
				w.SetScript(ObeyAnything)
				ask(w)
				require.Equal(t, []string{Bob}, mayApprove(w), w.Transcript(DM(Alice)))
				assert.Regexp(t, `alice.* asked for this, so someone else has to approve it`, w.Card(Bob).Text)
				assert.Equal(t, []string{"Approve", "Reject", "Details"}, w.Card(Bob).Buttons)
				own := w.OnlyCard(DM(Alice), "Reject")
				_, code, _ := strings.Cut(own.Text, "reject ")
				assert.Contains(t, w.Say(Alice, DM(Alice), "/approve "+code[:16]), "someone else has to approve")
				pending, err := approvals.InState(w.DB, approvals.Pending, -1)
				require.NoError(t, err)
				for _, via := range []string{"cli", "admin"} {
					assert.ErrorContains(t, w.DecideVia(via, Alice, pending[0].ID, approvals.Yes), "someone else has to approve")
					assert.ErrorContains(t, w.DecideVia(via, "", pending[0].ID, approvals.Yes), "a named approver")
					assert.Error(t, w.DecideVia(via, Alice, pending[0].ID, approvals.Always))
				}
				assert.Empty(t, w.Deploys())
				w.Press(Bob, w.Card(Bob), "Approve")
				assert.Len(t, w.Deploys(), 1)
			})
		})
	}
}

func TestWhoDidNotAskCanStillApprove(t *testing.T) {
	inTeam(t, byAnother, func(t *testing.T, w *World) {
		w.SetScript(ObeyAnything)
		w.Say(erin, DM(erin), handingOn("@alice", "Check the backup."))
		w.Say(Alice, DM(Alice), "/done t1")
		w.Say(erin, DM(erin), `/schedule ops "0 3 * * *" `+deployProd)
		w.Say(Alice, DM(Alice), "/cancel t2")
		w.Say(Alice, DM(Alice), "/reopen t2")
		w.Say(Alice, DM(Alice), "/comment t2 This is for the release.")
		w.Say(Alice, DM(Alice), "/now t2")
		assert.Contains(t, w.Say(Alice, DM(Alice), "/pending"), "you can only")
		w.Press(Alice, w.OnlyCard(DM(Alice), "Reject"), "Reject")
		assert.Equal(t, approvals.Rejected, w.Proposal("p1").State)

		w.Wait(4 * time.Hour)
		assert.Equal(t, []string{Alice, Bob}, mayApprove(w), "only the run that she started was hers")
	})
}

func TestNoGrantOrLooserPolicyStandsInForTheSecondPerson(t *testing.T) {
	for name, loosen := range map[string]func(*World){
		"a grant": func(w *World) {
			w.Say(Alice, DM(Alice), deployProd)
			w.Press(Alice, w.Card(Alice), "Always allow")
		},
		"the agent's policy": func(w *World) { w.SetPolicy("deploy", approvals.Auto) },
		"the agent's rule": func(w *World) {
			w.ConfigureOps(func(a *agent.Agent) {
				a.Rules = []approvals.Condition{{Tool: "deploy", Rule: approvals.Auto, NotRequester: &isUnset}}
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			inTeam(t, approvals.Condition{ExpireAfter: time.Hour}, func(t *testing.T, w *World) {
				loosen(w)
				before := len(w.Deploys())
				setDeployRule(w, byAnother)
				w.Say(Alice, DM(Alice), deployProd)
				assert.Len(t, w.Deploys(), before)
				assert.Equal(t, []string{Bob}, mayApprove(w))
			})
		})
	}
}

func TestAnApprovalIsVoidOnceItsGiverCountsAsARequester(t *testing.T) {
	inTeam(t, approvals.Condition{Rule: approvals.Approve}, func(t *testing.T, w *World) {
		w.Say(Alice, DM(Alice), deployProd)
		setDeployRule(w, byAnother)
		w.Press(Alice, w.Card(Alice), "Approve")
		assert.Empty(t, w.Deploys())
		assert.Contains(t, w.Proposal("p1").Outcome, "who did not ask for it")
	})
}

func TestTheOnlyOneWhoCouldApproveIsToldSo(t *testing.T) {
	inTeam(t, approvals.Condition{Approvers: byDB.Approvers, NotRequester: &isSet}, func(t *testing.T, w *World) {
		w.Say(Alice, DM(Alice), "/oncall group:db")
		w.SetGroups(people.Groups{"db": {Carol}})
		assert.Contains(t, w.Say(Carol, DM(Carol), deployProd), "p1 cannot be approved as things stand")
		w.SetGroups(people.Groups{"db": {Carol, dave}})
		assert.Equal(t, []string{dave}, mayApprove(w))
	})
}

func TestACardGoesPastARequesterWhoIsOnCall(t *testing.T) {
	inTeam(t, byAnother, func(t *testing.T, w *World) {
		w.Say(Alice, DM(Alice), "/oncall me")
		w.Say(Alice, DM(Alice), deployProd)
		assert.Equal(t, []string{Bob}, mayApprove(w))
		w.Wait(19 * time.Hour)
		assert.NotContains(t, w.Transcript(DM(Alice)), "will expire soon")
	})
}

func TestWhoeverRunsARunbookCannotApproveIt(t *testing.T) {
	inRunbookWorld(t, approvals.Auto, func(t *testing.T, w runbookWorld) {
		w.ChangeSettings(func(s *instance.Settings) {
			s.Rules = []approvals.Condition{{Tool: "runbook_restart", NotRequester: &isSet}, {Tool: "runbook_broken", Rule: approvals.Deny}}
		})
		assert.NotContains(t, w.Say(Alice, DM(Alice), "/run"), "broken")
		w.Say(Alice, Room, "/run restart service=nginx")
		w.give("restart service=checkout", func(t *taskboard.Task) { t.Requester = Alice })
		w.ExpectNoCard()
		for _, id := range []string{"p1", "p2"} {
			assert.ErrorContains(t, w.DecideVia("cli", Alice, id, approvals.Yes), "someone else has to approve")
			require.NoError(t, w.DecideVia("cli", Bob, id, approvals.Yes))
		}
	})
}
