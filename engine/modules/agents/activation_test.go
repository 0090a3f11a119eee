package agents_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"countersign/approvals"
	. "countersign/engine/internal/enginetest"
)

var activatingScribe = OrderFor("agent_activate", "id", "scribe")

func TestASecondActivationIsRefusedAndNamesTheFirst(t *testing.T) {
	const cause = "activation of scribe is proposed already, as p1"
	for name, first := range map[string]string{"by a person": "/activate scribe", "by an agent": activatingScribe} {
		t.Run(name, func(t *testing.T) {
			InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
				w.Ask(creatingScribe)
				w.Ask(first)
				assert.Contains(t, w.Ask("/activate scribe"), cause)
				assert.Contains(t, w.AskElsewhere("/activate Scribe"), cause)
				w.Say(Bob, DM(Bob), OrderFor("agent_activate", "id", "Scribe"))
				assert.Contains(t, w.LastMessages(), cause)
				assert.Equal(t, 1, w.CountRows("proposals"))

				w.Press(Alice, w.Card(Alice), "Reject")
				assert.Contains(t, w.Ask("/activate scribe"), "p2 waits for approval")
				w.Ask(OrderFor("agent_create", "id", "clerk", "identity", "You take notes."))
				assert.Contains(t, w.Ask("/activate clerk"), "p3 waits for approval")
			})
		})
	}
}

func TestTheActivationOfAChangedDraftReplacesTheOpenOne(t *testing.T) {
	for name, first := range map[string]string{"by a person": "/activate scribe", "by an agent": activatingScribe} {
		t.Run(name, func(t *testing.T) {
			InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
				w.Ask(creatingScribe)
				w.Ask(first)
				w.Define("scribe/Soul.md", "Be brief.")
				told := w.Hear(DM(Carol), func() { assert.Contains(t, w.AskElsewhere("/activate scribe"), "p2 waits for approval") })
				assert.Contains(t, told+w.LastMessages(), "a new card replaces this one", "whoever asked first is told")
				assert.Equal(t, approvals.Withdrawn, w.Proposal("p1").State)
				assert.Contains(t, w.Card(Alice).Text, "+Be brief.")
				w.Approve()
				assert.Equal(t, "active", agentReport(w.World, "scribe").State)
			})
		})
	}
}
