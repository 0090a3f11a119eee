package engine_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/channel/people"
	"countersign/engine/agent"
	"countersign/engine/instance"
	"countersign/store"
	"countersign/store/storetest"
	"countersign/taskboard"
)

// relist changes the stored people and nothing else, so that only the checks at the place
// where something takes effect can notice.
func (w *world) relist(change func([]people.Person) []people.Person) {
	storetest.Write(w.t, w.db, func(tx *store.Tx) error {
		all, err := people.All(tx)
		require.NoError(w.t, err)
		return people.Sync(tx, change(all))
	})
	w.wait(0)
}

func without(name string) func([]people.Person) []people.Person {
	return func(all []people.Person) []people.Person {
		return slices.DeleteFunc(all, func(p people.Person) bool { return p.Name == name })
	}
}

func altering(name string, change func(*people.Person)) func([]people.Person) []people.Person {
	return func(all []people.Person) []people.Person {
		change(&all[slices.IndexFunc(all, func(p people.Person) bool { return p.Name == name })])
		return all
	}
}

var waysToLoseApproval = map[string]func([]people.Person) []people.Person{
	"removed":          without(alice),
	"demoted":          altering(alice, func(p *people.Person) { p.Role = people.Member }),
	"account removed":  altering(alice, func(p *people.Person) { p.Accounts = nil }),
	"account replaced": altering(alice, func(p *people.Person) { p.Accounts["chat"] = "another" }),
}

func TestTheApprovalOfSomeoneRemovedDuringAPauseIsAskedForAgain(t *testing.T) {
	for name, lose := range waysToLoseApproval {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.say(carol, room, "/delegate ops "+deployProd)
				w.say(bob, room, "/pause")
				first := w.card(bob)
				w.press(alice, w.card(alice), "Approve")
				w.relist(lose)
				w.say(bob, room, "/resume")

				require.Empty(t, w.deploys())
				assert.Equal(t, approvals.Pending, w.proposal("p1").State)
				assert.Contains(t, w.now(bob, first).Text, "Approval void")
				assert.Contains(t, w.card(bob).Text, "The approval by alice no longer counts")

				w.press(bob, w.card(bob), "Approve")
				assert.Len(t, w.deploys(), 1)
				assert.Equal(t, "approved by bob via chat; it is done", new(w.proposal("p1")).History())
				w.expect(taskboard.Done, "t1")
			})
		})
	}
}

func TestTheGrantOfSomeoneRemovedAllowsNothing(t *testing.T) {
	for name, lose := range waysToLoseApproval {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.say(carol, dm(carol), deployProd)
				w.press(alice, w.card(alice), "Always allow")
				w.relist(lose)
				w.say(carol, dm(carol), deployProd)
				require.Len(t, w.deploys(), 1)

				w.press(bob, w.card(bob), "Always allow")
				w.say(carol, dm(carol), deployProd)
				assert.Len(t, w.deploys(), 3, "another approver can grant it anew")
			})
		})
	}
}

func TestTheScheduleOfSomeoneRemovedIsPausedAndCanBeTakenOver(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.say(carol, dm(carol), "/schedule ops @hourly report the salaries")
		heard := w.text(dm(carol))
		w.relist(without(carol))
		w.wait(3 * time.Hour)

		require.Empty(t, w.asked())
		assert.Equal(t, heard, w.text(dm(carol)))
		assert.Equal(t, "blocked (paused)", w.task("t1").Standing())
		assert.Contains(t, w.text(dm(alice)), "Schedules paused: t1.")

		w.say(alice, dm(alice), "/reopen t1")
		assert.Contains(t, w.hear(dm(alice), func() { w.wait(time.Hour) }), "report the salaries")
		assert.Equal(t, heard, w.text(dm(carol)))
		assert.NotContains(t, w.say(bob, room, "/tasks"), "salaries", "it stays private")
	})
}

func TestNothingRunsOnTheWordOfSomeoneRemoved(t *testing.T) {
	for name, lose := range map[string]func(*world){
		"removed":         func(w *world) { w.relist(without(carol)) },
		"account removed": func(w *world) { w.relist(altering(carol, func(p *people.Person) { p.Accounts = nil })) },
		"off the agent":   func(w *world) { w.configure(func(a *agent.Agent) { a.People = []string{alice} }) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.say(carol, dm(carol), deployProd)
				w.say(bob, room, "/pause")
				w.press(alice, w.card(alice), "Approve")
				w.say(carol, dm(carol), "a message that waits")
				w.say(carol, room, "/delegate ops a task that waits")
				asked := len(w.asked())
				lose(w)
				w.say(bob, room, "/resume")

				assert.Empty(t, w.deploys())
				assert.Len(t, w.asked(), asked)
				assert.Equal(t, approvals.Failed, w.proposal("p1").State)
				w.expect(taskboard.Failed, "t2")
			})
		})
	}
}

func TestResumingOneAgentLeavesAllElsePaused(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.say(alice, room, "/pause")
		reply := w.say(alice, room, "/resume research")
		w.changeSettings(func(r *instance.Settings) {
			added := *r.Agents[0]
			added.ID = "zeta"
			r.Agents = append(r.Agents, &added)
		})
		for _, id := range []string{"ops", "research", "zeta"} {
			w.say(carol, room, "/delegate "+id+" work")
		}
		w.expect(taskboard.Todo, "t1", "t3")
		w.expect(taskboard.Done, "t2")
		assert.Contains(t, reply, "Other work stays paused")

		w.say(alice, room, "/pause research")
		w.say(carol, room, "/delegate research more")
		w.expect(taskboard.Todo, "t4")
		w.say(alice, room, "/resume")
		w.expect(taskboard.Done, "t1", "t3", "t4")
	})
}
