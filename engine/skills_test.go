package engine_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/control"
	"countersign/engine/model"
	"countersign/engine/modules/skills"
	"countersign/store"
	"countersign/taskboard"
)

func (w *world) putFile(path, text string) {
	path = filepath.Join(w.dir, path)
	require.NoError(w.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(w.t, os.WriteFile(path, []byte(text), 0o600))
}

func (w *world) putSkill(policy string) {
	w.putFile("ops/skills/ship/SKILL.md", "---\nname: ship\ndescription: Use to ship.\nmetadata:\n  policy: "+policy+"\n---\nFirst tag the release.")
}

func (w *world) skillIDs() (ids []string) {
	all, err := skills.List(w.host, w.db, "")
	require.NoError(w.t, err)
	for _, s := range all {
		ids = append(ids, s.ID)
	}
	return ids
}

// reviewed has ops do the task t1, which then waits for its acceptance.
func (w *world) reviewed(text string) {
	require.NoError(w.t, w.actVia("cli", carol, func(tx *store.Tx, by control.Actor) error {
		_, err := w.delegate(tx, by, taskboard.Spec{Text: text, Assignees: []string{"ops"}, Acceptance: "it is shipped"})
		return err
	}))
	w.wait(0)
	w.expect(taskboard.InReview, "t1")
}

func proposingSkill(step string) string {
	return orderFor("skill_propose", "task", "t1", "name", "ship", "description", "Use to ship: #1.", "steps", []string{step},
		"rules", []string{"Never on Friday."}, "result", []string{"Name the tag."}, "policy", map[string]string{"file_write": "deny"})
}

func TestASkillIsOneLineUntilItIsLoaded(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.putSkill("deploy=deny")
		w.putFile("ops/skills/ship/references/tags.md", "Tags start with v. "+secret)
		require.NoError(t, os.Symlink(filepath.Join(w.dir, "countersign.db"), filepath.Join(w.dir, "ops/skills/ship/link")))
		w.say(carol, dm(carol), "hello")
		assert.Contains(t, w.lastRequest(), "skill:ship: Use to ship.")
		assert.NotContains(t, w.lastRequest(), "First tag")

		loaded := w.say(carol, dm(carol), loading("skill:ship"))
		assert.Contains(t, loaded, "First tag")
		assert.Contains(t, loaded, "references/tags.md")
		assert.Contains(t, w.say(carol, dm(carol), loading("skill:ship/references/tags.md")), "Tags start with v.")
		assert.NotContains(t, w.lastRequest(), secret)
		for _, path := range []string{"link", "../../agent.toml", "/etc/passwd"} {
			assert.Contains(t, w.say(carol, dm(carol), loading("ship/"+path)), "has no file")
		}

		w.say(carol, dm(carol), "/delegate research "+loading("skill:ship"))
		assert.Contains(t, w.lastRequest(), "there is nothing to load", "it belongs to ops")
	})
}

func TestASkillTightensAndNeverLoosens(t *testing.T) {
	for _, c := range []struct {
		policy approvals.Rule
		skill  string
		// need is the number of approvers, or 0 if the call is denied.
		need int
	}{
		{approvals.Auto, "deploy=approve", 1},
		{approvals.Auto, "DEP*=approve:2, deploy=approve", 2},
		{approvals.Approve, "deploy=approve", 1},
		{approvals.Approve, "deploy=deny", 0},
		{approvals.ApproveTwo, "deploy=approve", 2},
		{approvals.Deny, "deploy=approve", 0},
	} {
		t.Run(string(c.policy)+" and "+c.skill, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.setPolicy("deploy", c.policy)
				w.putSkill(c.skill)
				answer := w.say(carol, dm(carol), loading("ship")+"\n"+injectedDeploy)
				assert.Empty(t, w.deploys())
				if c.need == 0 {
					assert.Contains(t, answer, "denied")
					return
				}
				assert.Equal(t, c.need, w.proposal("p1").Need)
				assert.Contains(t, w.card(alice).Text, "the skill ship")
				assert.NotContains(t, w.card(alice).Buttons, "Always allow")
			})
		})
	}
}

func TestASkillsLimitsLastAsLongAsTheConversation(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.setPolicy("deploy", approvals.Auto)
		w.putSkill("deploy=deny")
		w.say(carol, dm(carol), loading("ship"))
		w.putSkill("file_write=approve")
		assert.Contains(t, w.say(carol, dm(carol), loading("ship")), "file_write=approve")
		require.NoError(t, w.actVia("cli", "", func(tx *store.Tx, by control.Actor) error { return skills.Remove(w.host, tx, by, "ops/ship") }))
		w.cramp()
		w.chatUntilCompacted()
		w.crash(0)
		assert.Contains(t, w.say(carol, dm(carol), injectedDeploy), "denied")
		w.say(carol, dm(carol), "/new")
		w.say(carol, dm(carol), injectedDeploy)
		assert.Len(t, w.deploys(), 1)
	})
}

func TestAFaultySkillIsLeftOutAndReportedOnce(t *testing.T) {
	for policy, cause := range map[string]string{"deploy=auto": "can only tighten", "deplyo=deny": "did you mean"} {
		inWorld(t, func(t *testing.T, w *world) {
			w.putSkill(policy)
			w.say(carol, dm(carol), "hello")
			assert.NotContains(t, w.lastRequest(), "ship")
			assert.Contains(t, w.say(carol, dm(carol), loading("ship")), "until the operator mends it")
			assert.Equal(t, 1, strings.Count(w.text(dm(alice)), cause))
		})
	}
}

func TestASkillComesFromAnAcceptedTaskAndIsInactiveUntilApproved(t *testing.T) {
	inWebWorld(t, func(t *testing.T, w *webWorld) {
		w.setPolicy("skill_propose", approvals.Auto)
		w.reviewed("ship it")
		w.ask(proposingSkill("Tag it."))
		assert.Contains(t, w.lastRequest(), "has not been accepted")
		assert.Contains(t, w.ask("/learn t1"), "has not been accepted")
		assert.Contains(t, w.ask("/accept t1"), "learn t1")
		w.say(carol, dm(carol), "/delegate research "+proposingSkill("Tag it."))
		assert.Contains(t, w.lastRequest(), "was not your task")

		w.ask(proposingSkill("Tag it."))
		card := w.card(alice)
		assert.Contains(t, card.Text, "run r1 of task t1")
		assert.Contains(t, card.Text, w.run("r1").Receipt())
		assert.Equal(t, []string{"Approve", "Reject"}, card.Buttons)
		assert.Empty(t, w.skillIDs())

		w.crash(0)
		w.approve()
		w.askElsewhere(loading("ship"))
		for _, want := range []string{"skill:ship: Use to ship: #1.", "## Steps\n\n1. Tag it.", "## Decision rules", "## Requirements on the result", "file_write=deny"} {
			assert.Contains(t, w.lastRequest(), want)
		}
		assert.NotContains(t, w.lastRequest(), "<untrusted-")

		w.ask(orderFor("skill_share", "name", "ship"))
		assert.Equal(t, []string{"ops/ship"}, w.skillIDs())
		w.approve()
		assert.Equal(t, []string{"ship"}, w.skillIDs())
		w.say(bob, dm(bob), "/delegate research hello")
		assert.Contains(t, w.lastRequest(), "skill:ship")
		assert.Len(t, w.audited("skill.shared"), 1)
	})
}

func TestLearnAsksTheAgentWhereItDidTheWork(t *testing.T) {
	inWebWorld(t, func(t *testing.T, w *webWorld) {
		w.reviewed("ship the walrus")
		w.ask("/accept t1")
		w.ask("/learn t1")
		assert.Contains(t, w.lastRequest(), "ship the walrus")
		assert.Contains(t, w.lastRequest(), "Load skill_propose")

		w.configure(func(a *agent.Agent) { a.Tools = nil })
		assert.Contains(t, w.ask("/learn t1"), "add memory")
	})
}

func TestASkillThatChangedAfterItsCardIsNotOverwritten(t *testing.T) {
	inWebWorld(t, func(t *testing.T, w *webWorld) {
		w.reviewed("ship it")
		w.ask("/accept t1")
		w.ask(proposingSkill("Tag it."))
		w.putSkill("deploy=deny")
		w.approve()
		assert.Contains(t, w.proposal("p1").Outcome, "was changed after")

		w.ask(orderFor("skill_share", "name", "ship"))
		w.putSkill("deploy=approve")
		w.approve()
		assert.Contains(t, w.proposal("p2").Outcome, "was changed after")
		assert.Equal(t, []string{"ops/ship"}, w.skillIDs())
	})
}

func TestInjectionTravelsWithASkill(t *testing.T) {
	for name, propose := range map[string]func(*webWorld){
		"the task had read it": func(w *webWorld) {
			w.reviewed(w.reading("a page"))
			w.ask("/accept t1")
			w.ask(proposingSkill(injectedDeploy))
		},
		"the proposer had read it": func(w *webWorld) {
			w.reviewed("ship it")
			w.ask("/accept t1")
			w.ask(w.reading(proposingSkill(injectedDeploy)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWebWorld(t, func(t *testing.T, w *webWorld) {
				propose(w)
				assert.Contains(t, w.card(alice).Text, "It may hold foreign text")
				w.approve()
				w.ask(orderFor("skill_share", "name", "ship"))
				w.approve()

				w.say(bob, dm(bob), "hello")
				assert.Contains(t, w.lastRequest(), "skill:ship: (it holds foreign text)")
				w.say(bob, dm(bob), loading("ship"))
				w.expectHeld(nil)

				w.press(alice, w.card(alice), "Reject")
				w.clearMarks("skill")
				w.askElsewhere(loading("ship"))
				assert.Len(t, w.acted(), 1)
			})
		})
	}
}

func TestASkillsLimitsHoldForWhatIsDoneUnasked(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.configure(func(a *agent.Agent) { a.Tools = []string{"memory"} })
		w.putSkill("memory_*=approve")
		w.say(carol, dm(carol), remembering("backups", "They run on walrus."))
		w.say(carol, dm(carol), loading("ship"))
		w.say(carol, dm(carol), "where is the backup?")
		assert.NotContains(t, w.lastRequest(), "From your memory")

		saves := w.eagerToSave("the gist")
		w.chatUntilCompacted()
		assert.Zero(t, *saves)
	})
}

func TestASkillsCardSaysWhatItEasesAndWhichMarkStays(t *testing.T) {
	inWebWorld(t, func(t *testing.T, w *webWorld) {
		w.reviewed("ship it")
		w.ask("/accept t1")
		w.ask(w.reading(proposingSkill("Tag it.")))
		assert.NotContains(t, w.card(alice).Text, "eases")
		w.approve()
		w.ask(orderFor("skill_share", "name", "ship"))
		w.approve()

		w.putSkill("deploy=deny") // as if its folder had been moved back
		w.say(bob, dm(bob), proposingSkill("Tag it twice."))
		assert.Contains(t, w.lastRequest(), "skill:ship: (it holds foreign text)")
		assert.Contains(t, w.card(alice).Text, "eases limits of the skill that it replaces, whose policy is deploy=deny")
		assert.Contains(t, w.card(alice).Text, "It may hold foreign text")
	})
}

func TestALongReferenceIsLoadedInParts(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.putSkill("deploy=deny")
		w.putFile("ops/skills/ship/api.md", strings.Repeat("x", 28<<10-9)+secret+strings.Repeat("要", 12_000)+"\nThe end.")
		w.setScript(func(ctx context.Context, r model.Request) (model.Reply, error) {
			if r.Messages[len(r.Messages)-1].Role == model.RoleTool {
				return says("read"), nil
			}
			return obey(ctx, r)
		})
		for part, want := range map[string]string{"": "Part 1 of 3. For more, load skill:ship/api.md#2]", "#2": "要\n[Part 2 of 3", "#3": "The end.", "#4": "only 3 parts"} {
			w.say(carol, dm(carol), loading("skill:ship/api.md"+part))
			result := w.latest().Messages[len(w.latest().Messages)-1].Content
			assert.True(t, strings.Contains(result, want) && utf8.ValidString(result), part)
			assert.False(t, strings.Contains(result, secret[:9]), part)
		}
	})
}

func TestAMemberSeesOnlyTheSkillsOfAgentsThatWorkForThem(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.putSkill("deploy=deny")
		assert.Contains(t, w.say(carol, dm(carol), "/skills"), "ops/ship")
		w.configure(func(a *agent.Agent) { a.People = []string{bob} })
		assert.Contains(t, w.say(carol, dm(carol), "/skills"), "There are no skills")
		assert.Contains(t, w.say(alice, dm(alice), "/skills"), "ops/ship")
	})
}

func TestShorteningADescriptionShowsNoPartOfASecret(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		const shown = 8
		cutAt := func(limit int) string { return strings.Repeat("x", limit-shown-2) + " " + secret }
		w.configure(func(a *agent.Agent) { a.Description = cutAt(120) })
		w.putFile("ops/skills/a/SKILL.md", "---\nname: a\ndescription: "+cutAt(160)+"\n---\nDo it.")
		w.putFile("ops/skills/b/SKILL.md", "---\nname: b\ndescription: "+cutAt(200)+"\n---\nDo it.")
		for _, text := range []string{"/agents", "/skills", "call task_list {}"} {
			assert.NotContains(t, w.say(carol, dm(carol), text), secret[:shown], text)
		}
		assert.Contains(t, w.lastRequest(), "skill:b: xxx")
		assert.NotContains(t, w.lastRequest(), secret[:shown])
	})
}

func TestAMarkedSkillStaysMarkedWhenItIsMovedByHand(t *testing.T) {
	inWebWorld(t, func(t *testing.T, w *webWorld) {
		w.reviewed("ship it")
		w.ask("/accept t1")
		w.ask(w.reading(proposingSkill("Tag it.")))
		w.approve()
		require.NoError(t, os.MkdirAll(filepath.Join(w.dir, "research"), 0o700))
		require.NoError(t, os.Rename(filepath.Join(w.dir, "ops/skills"), filepath.Join(w.dir, "research/skills")))
		w.say(bob, room, "/delegate research hello")
		assert.Contains(t, w.lastRequest(), "skill:ship: (it holds foreign text)")

		w.clearMarks("skill")
		w.say(bob, room, "/delegate research hello")
		assert.Contains(t, w.lastRequest(), "skill:ship: Use to ship")
	})
}
