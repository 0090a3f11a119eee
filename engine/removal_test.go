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
	. "countersign/engine/internal/enginetest"
	"countersign/store"
	"countersign/store/storetest"
	"countersign/taskboard"
)

// relist changes the stored people and nothing else, so that only the checks at the place
// where something takes effect can notice.
func relist(w *World, change func([]people.Person) []people.Person) {
	storetest.Write(w.T, w.DB, func(tx *store.Tx) error {
		all, err := people.All(tx)
		require.NoError(w.T, err)
		return people.Sync(tx, change(all))
	})
	w.Wait(0)
}

func altering(name string, change func(*people.Person)) func([]people.Person) []people.Person {
	return func(all []people.Person) []people.Person {
		change(&all[slices.IndexFunc(all, func(p people.Person) bool { return p.Name == name })])
		return all
	}
}

var waysToLoseApproval = map[string]func([]people.Person) []people.Person{
	"removed":          Without(Alice),
	"demoted":          altering(Alice, func(p *people.Person) { p.Role = people.Member }),
	"account removed":  altering(Alice, func(p *people.Person) { p.Accounts = nil }),
	"account replaced": altering(Alice, func(p *people.Person) { p.Accounts["chat"] = "another" }),
}

func TestTheApprovalOfSomeoneRemovedDuringAPauseIsAskedForAgain(t *testing.T) {
	for name, lose := range waysToLoseApproval {
		t.Run(name, func(t *testing.T) {
			InWorld(t, modules, func(t *testing.T, w *World) {
				w.Say(Carol, Room, "/delegate ops "+deployProd)
				w.Say(Bob, Room, "/pause")
				first := w.Card(Bob)
				w.Press(Alice, w.Card(Alice), "Approve")
				relist(w, lose)
				w.Say(Bob, Room, "/resume")

				require.Empty(t, w.Deploys())
				assert.Equal(t, approvals.Pending, w.Proposal("p1").State)
				assert.Contains(t, w.Reread(Bob, first).Text, "Approval void")
				assert.Contains(t, w.Card(Bob).Text, "The approval by alice no longer counts")

				w.Press(Bob, w.Card(Bob), "Approve")
				assert.Len(t, w.Deploys(), 1)
				assert.Equal(t, "approved by bob via chat; it is done", new(w.Proposal("p1")).History())
				w.ExpectStatus(taskboard.Done, "t1")
			})
		})
	}
}

func TestTheGrantOfSomeoneRemovedAllowsNothing(t *testing.T) {
	for name, lose := range waysToLoseApproval {
		t.Run(name, func(t *testing.T) {
			InWorld(t, modules, func(t *testing.T, w *World) {
				w.Say(Carol, DM(Carol), deployProd)
				w.Press(Alice, w.Card(Alice), "Always allow")
				relist(w, lose)
				w.Say(Carol, DM(Carol), deployProd)
				require.Len(t, w.Deploys(), 1)

				w.Press(Bob, w.Card(Bob), "Always allow")
				w.Say(Carol, DM(Carol), deployProd)
				assert.Len(t, w.Deploys(), 3, "another approver can grant it anew")
			})
		})
	}
}

func TestTheScheduleOfSomeoneRemovedIsPausedAndCanBeTakenOver(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), "/schedule ops @hourly report the salaries")
		heard := w.Transcript(DM(Carol))
		relist(w, Without(Carol))
		w.Wait(3 * time.Hour)

		require.Empty(t, w.Requests())
		assert.Equal(t, heard, w.Transcript(DM(Carol)))
		assert.Equal(t, "blocked (paused)", w.Task("t1").Standing())
		assert.Contains(t, w.Transcript(DM(Alice)), "Schedules paused: t1.")

		w.Say(Alice, DM(Alice), "/reopen t1")
		assert.Contains(t, w.Hear(DM(Alice), func() { w.Wait(time.Hour) }), "report the salaries")
		assert.Equal(t, heard, w.Transcript(DM(Carol)))
		assert.NotContains(t, w.Say(Bob, Room, "/tasks"), "salaries", "it stays private")
	})
}

func TestNothingRunsOnTheWordOfSomeoneRemoved(t *testing.T) {
	for name, lose := range map[string]func(*World){
		"removed":         func(w *World) { relist(w, Without(Carol)) },
		"account removed": func(w *World) { relist(w, altering(Carol, func(p *people.Person) { p.Accounts = nil })) },
		"off the agent":   func(w *World) { w.ConfigureOps(func(a *agent.Agent) { a.People = []string{Alice} }) },
	} {
		t.Run(name, func(t *testing.T) {
			InWorld(t, modules, func(t *testing.T, w *World) {
				w.Say(Carol, DM(Carol), deployProd)
				w.Say(Bob, Room, "/pause")
				w.Press(Alice, w.Card(Alice), "Approve")
				w.Say(Carol, DM(Carol), "a message that waits")
				w.Say(Carol, Room, "/delegate ops a task that waits")
				asked := len(w.Requests())
				lose(w)
				w.Say(Bob, Room, "/resume")

				assert.Empty(t, w.Deploys())
				assert.Len(t, w.Requests(), asked)
				assert.Equal(t, approvals.Failed, w.Proposal("p1").State)
				w.ExpectStatus(taskboard.Failed, "t2")
			})
		})
	}
}

func TestResumingOneAgentLeavesAllElsePaused(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Alice, Room, "/pause")
		reply := w.Say(Alice, Room, "/resume research")
		w.ChangeSettings(func(r *instance.Settings) {
			added := *r.Agents[0]
			added.ID = "zeta"
			r.Agents = append(r.Agents, &added)
		})
		for _, id := range []string{"ops", "research", "zeta"} {
			w.Say(Carol, Room, "/delegate "+id+" work")
		}
		w.ExpectStatus(taskboard.Todo, "t1", "t3")
		w.ExpectStatus(taskboard.Done, "t2")
		assert.Contains(t, reply, "Other work stays paused")

		w.Say(Alice, Room, "/pause research")
		w.Say(Carol, Room, "/delegate research more")
		w.ExpectStatus(taskboard.Todo, "t4")
		w.Say(Alice, Room, "/resume")
		w.ExpectStatus(taskboard.Done, "t1", "t3", "t4")
	})
}
