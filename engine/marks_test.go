package engine_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/instance"
	. "countersign/engine/internal/enginetest"
	"countersign/taskboard"
)

func beStrict(s *instance.Settings) { s.StrictTaint = true }

func TestMarksSaysWhyAConversationIsMarked(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		assert.Contains(t, w.Ask("/marks"), "is not marked")
		page := w.Page("news")
		w.Ask(OrderFor("web_fetch", "url", page))
		said := w.Ask("/marks")
		for _, want := range []string{"is marked since Sat 1 Jan 2000", page, "holds private material: the result of web_fetch", "one card, which covers the rest of that job", "new starts an unmarked"} {
			assert.Contains(t, said, want)
		}
		assert.Contains(t, w.AskElsewhere("/marks"), "is not marked")
		assert.Contains(t, w.Say(Carol, Room, "/marks"), "is not marked", "a room learns nothing of the direct chat")

		w.ChangeSettings(beStrict)
		assert.Contains(t, w.Ask("/marks"), "strict_taint is set")

		w.Ask(OrderFor("file_write", "path", "notes.txt", "content", "news"))
		w.Ask("/new")
		said = w.Ask("/marks")
		assert.Contains(t, said, "is not marked")
		assert.Contains(t, said, "The workspace of ops holds outside text")
	})
}

func TestMarksNamesNoSourceInARoom(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		page := w.Page("news")
		w.Say(Carol, Room, w.Chat.Mention()+OrderFor("web_fetch", "url", page))
		said := w.Say(Carol, Room, "/marks")
		assert.Contains(t, said, "from 1 source.")
		assert.NotContains(t, said, page)
		assert.Contains(t, w.Transcript(DM(Carol)), page)
	})
}

func TestAnAgentCannotLoosenTheInstancesStrictTaint(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.ChangeSettings(beStrict)
		w.ConfigureOps(func(a *agent.Agent) { a.StrictTaint = false })
		w.Ask(w.Reading("one"))
		w.ExpectNoCard()
		w.Ask(w.Reading("two"))
		assert.Contains(t, w.Card(Alice).Text, "has read outside text")
	})
}

func TestStrictTaintHoldsForATasksReadOnlyCall(t *testing.T) {
	inRunbookWorld(t, approvals.Auto, func(t *testing.T, w runbookWorld) {
		w.ChangeSettings(beStrict)
		w.ExpectStatus(taskboard.Done, w.give("status service=nginx"))
		w.ExpectStatus(taskboard.InProgress, w.give("status service=checkout", fromOutside))
		w.Press(Alice, w.Card(Alice), "Approve")
		assert.Equal(t, []string{"nginx", "checkout"}, w.calls())
	})
}
