package engine_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"countersign/approvals"
)

func TestASkillsCardMasksASecretOfSeveralLines(t *testing.T) {
	const value = "first-half-of-it\nsecond-half-of-it"
	for name, order := range map[string]string{"replaced": proposingSkill("Tag it."), "shared": orderFor("skill_share", "name", "ship")} {
		t.Run(name, func(t *testing.T) {
			inWebWorld(t, func(t *testing.T, w *webWorld) {
				w.db.Secrets.Add(value)
				w.putFile("ops/skills/ship/SKILL.md", "---\ndescription: Use to ship.\n---\nSign in with:\n"+value+"\n")
				w.reviewed("ship it")
				w.ask("/accept t1")
				w.ask(order)
				assert.Contains(t, w.text(dm(alice)), "Sign in with:")
				assert.NotContains(t, w.text(dm(alice)), "half-of-it")
			})
		})
	}
}

func TestAMemorysCardMasksASecretThatWasSetLater(t *testing.T) {
	const value = "first-half-of-it\nsecond-half-of-it"
	inWebWorld(t, func(t *testing.T, w *webWorld) {
		w.ask(orderFor("memory_save", "key", "login", "text", "Sign in with:\n"+value))
		w.db.Secrets.Add(value)
		w.setPolicy("memory_forget", approvals.Approve)
		w.ask(orderFor("memory_forget", "key", "login"))
		assert.Contains(t, w.card(alice).Text, "Sign in with:")
		assert.NotContains(t, w.card(alice).Text, "half-of-it")
	})
}
