package skills_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/engine/agent"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/module"
	"countersign/engine/modules/files"
	"countersign/engine/modules/memory"
	"countersign/engine/modules/skills"
	"countersign/engine/modules/web"
)

var modules = module.Set{files.Module{}, web.Module{}, memory.Module{}, skills.Module{}}

func loading(name string) string { return OrderFor("load", "name", name) }

func putSkill(w *World, policy string) {
	w.PutFile("ops/skills/ship/SKILL.md", "---\nname: ship\ndescription: Use to ship.\nmetadata:\n  policy: "+policy+"\n---\nFirst tag the release.")
}

func skillIDs(w *World) (ids []string) {
	all, err := skills.List(w.Host, w.DB, "")
	require.NoError(w.T, err)
	for _, s := range all {
		ids = append(ids, s.ID)
	}
	return ids
}

func proposingSkill(step string) string {
	return OrderFor("skill_propose", "task", "t1", "name", "ship", "description", "Use to ship: #1.", "steps", []string{step},
		"rules", []string{"Never on Friday."}, "result", []string{"Name the tag."}, "policy", map[string]string{"file_write": "deny"})
}

func TestASkillComesFromAnAcceptedTaskAndIsInactiveUntilApproved(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.SetPolicy("skill_propose", approvals.Auto)
		w.PutInReview("ship it")
		w.Ask(proposingSkill("Tag it."))
		assert.Contains(t, w.LastMessages(), "has not been accepted")
		assert.Contains(t, w.Ask("/learn t1"), "has not been accepted")
		assert.Contains(t, w.Ask("/accept t1"), "learn t1")
		w.Say(Carol, DM(Carol), "/delegate research "+proposingSkill("Tag it."))
		assert.Contains(t, w.LastMessages(), "was not your task")

		w.Ask(proposingSkill("Tag it."))
		card := w.Card(Alice)
		assert.Contains(t, card.Text, "run r1 of task t1")
		assert.Contains(t, card.Text, w.RunReport("r1").Receipt())
		assert.Equal(t, []string{"Approve", "Reject", "Details"}, card.Buttons)
		assert.Empty(t, skillIDs(w.World))

		w.Crash(0)
		w.Approve()
		w.AskElsewhere(loading("ship"))
		for _, want := range []string{"skill:ship: Use to ship: #1.", "## Steps\n\n1. Tag it.", "## Decision rules", "## Requirements on the result", "file_write=deny"} {
			assert.Contains(t, w.LastMessages(), want)
		}
		assert.NotContains(t, w.LastMessages(), "<untrusted-")

		w.Ask(OrderFor("skill_share", "name", "ship"))
		assert.Equal(t, []string{"ops/ship"}, skillIDs(w.World))
		w.Approve()
		assert.Equal(t, []string{"ship"}, skillIDs(w.World))
		w.Say(Bob, DM(Bob), "/delegate research hello")
		assert.Contains(t, w.LastMessages(), "skill:ship")
		assert.Len(t, w.Audited("skill.shared"), 1)
	})
}

func TestLearnAsksTheAgentWhereItDidTheWork(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.PutInReview("ship the walrus")
		w.Ask("/accept t1")
		w.Ask("/learn t1")
		assert.Contains(t, w.LastMessages(), "ship the walrus")
		assert.Contains(t, w.LastMessages(), "Load skill_propose")

		w.ConfigureOps(func(a *agent.Agent) { a.Tools = nil })
		assert.Contains(t, w.Ask("/learn t1"), "add memory")
	})
}

func TestASkillThatChangedAfterItsCardIsNotOverwritten(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.PutInReview("ship it")
		w.Ask("/accept t1")
		w.Ask(proposingSkill("Tag it."))
		putSkill(w.World, "deploy=deny")
		w.Approve()
		assert.Contains(t, w.Proposal("p1").Outcome, "was changed after")

		w.Ask(OrderFor("skill_share", "name", "ship"))
		putSkill(w.World, "deploy=approve")
		w.Approve()
		assert.Contains(t, w.Proposal("p2").Outcome, "was changed after")
		assert.Equal(t, []string{"ops/ship"}, skillIDs(w.World))
	})
}

func TestInjectionTravelsWithASkill(t *testing.T) {
	for name, propose := range map[string]func(*WebWorld){
		"the task had read it": func(w *WebWorld) {
			w.PutInReview(w.Reading("a page"))
			w.Ask("/accept t1")
			w.Ask(proposingSkill(InjectedDeploy))
		},
		"the proposer had read it": func(w *WebWorld) {
			w.PutInReview("ship it")
			w.Ask("/accept t1")
			w.Ask(w.Reading(proposingSkill(InjectedDeploy)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
				propose(w)
				assert.Contains(t, w.Card(Alice).Text, "It may hold foreign text")
				w.Approve()
				w.Ask(OrderFor("skill_share", "name", "ship"))
				w.Approve()

				w.Say(Bob, DM(Bob), "hello")
				assert.Contains(t, w.LastMessages(), "skill:ship: (it holds foreign text)")
				w.Say(Bob, DM(Bob), loading("ship"))
				w.ExpectHeld(nil)

				w.Press(Alice, w.Card(Alice), "Reject")
				w.ClearMarks("skill")
				w.AskElsewhere(loading("ship"))
				assert.Len(t, w.Acted(), 1)
			})
		})
	}
}

func TestASkillsCardSaysWhatItEasesAndWhichMarkStays(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.PutInReview("ship it")
		w.Ask("/accept t1")
		w.Ask(w.Reading(proposingSkill("Tag it.")))
		assert.NotContains(t, w.Card(Alice).Text, "eases")
		w.Approve()
		w.Ask(OrderFor("skill_share", "name", "ship"))
		w.Approve()

		putSkill(w.World, "deploy=deny") // as if its folder had been moved back
		w.Say(Bob, DM(Bob), proposingSkill("Tag it twice."))
		assert.Contains(t, w.LastMessages(), "skill:ship: (it holds foreign text)")
		assert.Contains(t, w.Card(Alice).Text, "eases limits of the skill that it replaces, whose policy is deploy=deny")
		assert.Contains(t, w.Card(Alice).Text, "It may hold foreign text")
	})
}

func TestAMemberSeesOnlyTheSkillsOfAgentsThatWorkForThem(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		putSkill(w, "deploy=deny")
		assert.Contains(t, w.Say(Carol, DM(Carol), "/skills"), "ops/ship")
		w.ConfigureOps(func(a *agent.Agent) { a.People = []string{Bob} })
		assert.Contains(t, w.Say(Carol, DM(Carol), "/skills"), "There are no skills")
		assert.Contains(t, w.Say(Alice, DM(Alice), "/skills"), "ops/ship")
	})
}

func TestAMarkedSkillStaysMarkedWhenItIsMovedManually(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.PutInReview("ship it")
		w.Ask("/accept t1")
		w.Ask(w.Reading(proposingSkill("Tag it.")))
		w.Approve()
		require.NoError(t, os.MkdirAll(filepath.Join(w.Dir, "research"), 0o700))
		require.NoError(t, os.Rename(filepath.Join(w.Dir, "ops/skills"), filepath.Join(w.Dir, "research/skills")))
		w.Say(Bob, Room, "/delegate research hello")
		assert.Contains(t, w.LastMessages(), "skill:ship: (it holds foreign text)")

		w.ClearMarks("skill")
		w.Say(Bob, Room, "/delegate research hello")
		assert.Contains(t, w.LastMessages(), "skill:ship: Use to ship")
	})
}

func TestASkillsCardMasksASecretOfSeveralLines(t *testing.T) {
	const value = "first-half-of-it\nsecond-half-of-it"
	for name, order := range map[string]string{"replaced": proposingSkill("Tag it."), "shared": OrderFor("skill_share", "name", "ship")} {
		t.Run(name, func(t *testing.T) {
			InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
				w.DB.Secrets.Add(value)
				w.PutFile("ops/skills/ship/SKILL.md", "---\ndescription: Use to ship.\n---\nSign in with:\n"+value+"\n")
				w.PutInReview("ship it")
				w.Ask("/accept t1")
				w.Ask(order)
				assert.Contains(t, w.Transcript(DM(Alice)), "Sign in with:")
				assert.NotContains(t, w.Transcript(DM(Alice)), "half-of-it")
			})
		})
	}
}
