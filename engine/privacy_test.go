package engine_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	. "countersign/engine/internal/enginetest"
)

func TestPendingShowsAPrivateCallOnlyToItsPersonAndToApprovers(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.AddPerson("dora", "dora")
		w.Say(Carol, DM(Carol), "/delegate ops "+OrderFor("deploy", "target", "the resignation"))
		w.Say(Carol, Room, "/delegate ops "+deployProd)
		for name, reply := range map[string]string{"a member": w.Say("dora", DM("dora"), "/pending"), "a room": w.Say(Alice, Room, "/pending")} {
			assert.NotContains(t, reply, "resignation", name)
			assert.Contains(t, reply, "p1 · (private)", name)
			assert.Contains(t, reply, "Deploy to prod", name)
		}
		assert.Contains(t, w.Say(Carol, DM(Carol), "/pending"), "resignation")
		assert.Contains(t, w.Say(Alice, DM(Alice), "/pending"), "resignation")

		w.Press(Alice, w.WithButton(DM(Alice), "Approve")[0], "Always allow")
		assert.NotContains(t, w.Say("dora", DM("dora"), "/grants"), "resignation")
		assert.NotContains(t, w.Say(Alice, Room, "/grants"), "resignation")
		assert.Contains(t, w.Say(Alice, DM(Alice), "/grants"), "resignation")
		assert.NotContains(t, w.Say(Alice, Room, "/revoke g1"), "resignation")
	})
}

// linksTo returns the order to read a page that has the model follow links to that many more.
func linksTo(w *WebWorld, n int) string {
	var orders []string
	for i := range n {
		orders = append(orders, browsing(w, fmt.Sprint("bit", i), "nothing"))
	}
	return browsing(w, "index", strings.Join(orders, "\n"))
}

func TestFollowingLinksAfterPrivateMaterialNeedsOneCard(t *testing.T) {
	for name, readPrivate := range map[string]func(*WebWorld){
		"a file": func(w *WebWorld) {
			w.PutFile("ops/workspace/plans.md", "We buy them in May.")
			w.Ask(readingFile("plans.md"))
		},
		"a recalled memory": func(w *WebWorld) { w.Ask(remembering("news", "I read news.example for the merger.")) },
		"a tool's result":   func(w *WebWorld) { w.Ask(OrderFor("deploy", "target", "prod")) },
		"an internal page":  func(w *WebWorld) { w.Ask(w.Reading("The wiki.")) },
		"a task's result":   func(w *WebWorld) { w.Ask(OrderFor("ask_agent", "agent", "research", "question", "What do we plan?")) },
	} {
		t.Run(name, func(t *testing.T) {
			InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
				browsed := withPublicWeb(w)
				readPrivate(w)
				w.Ask(linksTo(w, 3))
				require.Len(t, browsed(), 1, "only the address that the person gave")
				assert.Contains(t, w.Card(Alice).Text, "for the rest of this job")

				w.PutUp("https://news.example/bit0", browsing(w, "bit1", "nothing")+"\n"+browsing(w, "bit2", "nothing"))
				w.Approve()
				assert.Len(t, browsed(), 4)
				w.ExpectNoCard()

				w.Ask(linksTo(w, 1))
				assert.Len(t, browsed(), 5)
				assert.Contains(t, w.Details(Alice), "private material", "the next job asks again")
			})
		})
	}
}

func TestFollowingLinksIsFreeWithoutPrivateMaterial(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		browsed := withPublicWeb(w)
		w.Ask(OrderFor("file_write", "path", "notes.md", "content", "to do"))
		w.Ask(linksTo(w, 3))
		assert.Len(t, browsed(), 4)
		w.ExpectNoCard()
	})
}

func TestPrivateMaterialIsNotLaunderedThroughAnotherAgent(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		browsed := withPublicWeb(w)
		w.PutFile("ops/workspace/plans.md", "We buy them in May.")
		w.Ask(readingFile("plans.md"))
		w.Ask(OrderFor("task_create", "assignees", []string{"research"}, "text", linksTo(w, 1)))
		assert.Len(t, browsed(), 1)
		assert.Contains(t, w.Details(Alice), "private material")
	})
}

func TestAnOrdinaryWordIsNotTakenForACardsCode(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		for _, text := range []string{"Reject misconfiguration reports", "APPROVE RESPONSIBILITIES", "always counterarguments"} {
			assert.Contains(t, w.Say(Alice, DM(Alice), text), "told: ")
		}
		w.Say(Carol, DM(Carol), deployProd)
		asked := len(w.Requests())
		assert.Contains(t, w.Say(Alice, DM(Alice), "approve ABCDEFGH234567AB"), "not the code of one of your cards")
		assert.Contains(t, w.Say(Bob, DM(Bob), "approve "+strings.ToLower(codeOn(w.Card(Alice)))), "not the code of one of your cards")
		assert.Len(t, w.Requests(), asked)
		assert.Contains(t, w.Say(Alice, DM(Alice), "Reject "+strings.ToLower(codeOn(w.Card(Alice)))), "Rejected p1")
	})
}

func TestCommandsInARoomShowNothingOfADirectChatsTask(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), "/delegate ops Read the diagnosis and hang")
		assert.Contains(t, w.Say(Carol, DM(Carol), "/task t1"), "diagnosis")
		for _, person := range []string{Carol, Alice} {
			assert.Contains(t, w.Say(person, Room, "/tasks"), "t1")
			assert.Contains(t, w.Say(person, Room, "/task t1"), "direct chat")
			w.Say(person, Room, "/comment t1 quickly")
			w.Say(person, Room, "/cancel t1")
			w.Say(person, Room, "/reopen t1")
		}
		assert.Len(t, w.Audited("task.reopened"), 2)
		assert.NotContains(t, w.Transcript(Room), "diagnosis")
	})
}

func TestAnApprovedCallsTaskIsAsPrivateAsItsChat(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.AddPerson("dave", "dave")
		w.Say(Carol, DM(Carol), `call deploy {"target":"clinic"}`)
		w.Press(Alice, w.Card(Alice), "Approve")
		w.Say(Carol, Room, `/delegate ops call deploy {"target":"shop"}`)
		w.Press(Alice, w.Card(Alice), "Approve")
		for person, at := range map[string]channel.Place{"dave": DM("dave"), Carol: Room} {
			assert.Contains(t, w.Say(person, at, "/task t3"), "Deploy to shop")
			assert.NotContains(t, w.Say(person, at, "/task t1")+w.Say(person, at, "/tasks"), "clinic")
		}
		assert.Contains(t, w.Say(Carol, DM(Carol), "/task t1"), "Deploy to clinic")
	})
}
