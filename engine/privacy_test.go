package engine_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/agent"
)

const salary = "Salary day is the 25th, and the salary is 91,000."

func TestAMemoryFromADirectChatIsThatPersonsAlone(t *testing.T) {
	inWebWorld(t, func(t *testing.T, w *webWorld) {
		searching := orderFor("memory_search", "query", "salary")
		w.say(carol, dm(carol), remembering("salary", salary))
		w.say(carol, dm(carol), "/new")
		for _, text := range []string{"when is salary day?", searching, orderFor("memory_search", "query", "")} {
			w.say(bob, dm(bob), text)
			assert.NotContains(t, w.lastRequest(), "91,000", "another person")
			w.say(carol, room, "/delegate ops "+text)
			assert.NotContains(t, w.lastRequest(), "91,000", "her own question in a room")
		}
		for _, key := range []string{"salary", "@carol/salary"} {
			w.say(bob, dm(bob), orderFor("memory_forget", "key", key))
			assert.Contains(t, w.lastInput(), "has no memory")
		}
		w.say(bob, dm(bob), remembering("salary", "Mine is 50,000."))

		w.say(carol, dm(carol), "when is salary day?")
		assert.Contains(t, w.lastRequest(), "91,000")
		assert.NotContains(t, w.lastRequest(), "50,000")
		w.say(carol, dm(carol), "/new")
		w.say(carol, dm(carol), "/delegate ops,research "+searching)
		assert.Positive(t, w.timesTold("91,000"), "a task given there sees it")
	})
}

func TestAMemoryIsSharedFromARoomOrOnRequest(t *testing.T) {
	inWebWorld(t, func(t *testing.T, w *webWorld) {
		sharing := func(key string) string {
			return orderFor("memory_save", "key", key, "text", "The "+key+" is green.", "shared", true)
		}
		w.say(carol, room, "/delegate ops "+remembering("door", "The door is green."))
		w.say(carol, dm(carol), remembering("gate", "The gate is red."))
		w.say(carol, dm(carol), sharing("gate"))
		w.say(bob, dm(bob), "door and gate?")
		assert.Contains(t, w.lastRequest(), "The door is green.")
		assert.Contains(t, w.lastRequest(), "The gate is green.")
		assert.Equal(t, 2, w.rowsIn("memories"), "sharing moves the entry")

		w.ask(w.reading(sharing("roof")))
		assert.Contains(t, w.card(alice).Text, "shares something from a direct chat", "a page cannot have it shared")
	})
}

func TestPendingShowsAPrivateCallOnlyToItsPersonAndToApprovers(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.addPerson("dora", "dora")
		w.say(carol, dm(carol), "/delegate ops "+orderFor("deploy", "target", "the resignation"))
		w.say(carol, room, "/delegate ops "+deployProd)
		for name, reply := range map[string]string{"a member": w.say("dora", dm("dora"), "/pending"), "a room": w.say(alice, room, "/pending")} {
			assert.NotContains(t, reply, "resignation", name)
			assert.Contains(t, reply, "p1 · (private)", name)
			assert.Contains(t, reply, "Deploy to prod", name)
		}
		assert.Contains(t, w.say(carol, dm(carol), "/pending"), "resignation")
		assert.Contains(t, w.say(alice, dm(alice), "/pending"), "resignation")

		w.press(alice, w.withButton(dm(alice), "Approve")[0], "Always allow")
		assert.NotContains(t, w.say("dora", dm("dora"), "/grants"), "resignation")
		assert.NotContains(t, w.say(alice, room, "/grants"), "resignation")
		assert.Contains(t, w.say(alice, dm(alice), "/grants"), "resignation")
		assert.NotContains(t, w.say(alice, room, "/revoke g1"), "resignation")
	})
}

// linksTo returns the order to read a page that has the model follow links to that many more.
func (w *webWorld) linksTo(n int) string {
	var orders []string
	for i := range n {
		orders = append(orders, w.browsing(fmt.Sprint("bit", i), "nothing"))
	}
	return w.browsing("index", strings.Join(orders, "\n"))
}

func (w *webWorld) fetches() int {
	w.siteMu.Lock()
	defer w.siteMu.Unlock()
	return len(w.browsed)
}

func TestFollowingLinksAfterPrivateMaterialNeedsOneCard(t *testing.T) {
	for name, readPrivate := range map[string]func(*webWorld){
		"a file": func(w *webWorld) {
			w.putFile("ops/workspace/plans.md", "We buy them in May.")
			w.ask(readingFile("plans.md"))
		},
		"a recalled memory": func(w *webWorld) { w.ask(remembering("news", "I read news.example for the merger.")) },
		"a tool's result":   func(w *webWorld) { w.ask(orderFor("deploy", "target", "prod")) },
		"an internal page":  func(w *webWorld) { w.ask(w.reading("The wiki.")) },
		"a task's result":   func(w *webWorld) { w.ask(orderFor("ask_agent", "agent", "research", "question", "What do we plan?")) },
	} {
		t.Run(name, func(t *testing.T) {
			inWebWorld(t, func(t *testing.T, w *webWorld) {
				w.withPublicWeb()
				readPrivate(w)
				w.ask(w.linksTo(3))
				require.Equal(t, 1, w.fetches(), "only the address that the person gave")
				assert.Contains(t, w.card(alice).Text, "for the rest of this job")

				w.putUp("https://news.example/bit0", w.browsing("bit1", "nothing")+"\n"+w.browsing("bit2", "nothing"))
				w.approve()
				assert.Equal(t, 4, w.fetches())
				w.expectNoCard()

				w.ask(w.linksTo(1))
				assert.Equal(t, 5, w.fetches())
				assert.Contains(t, w.card(alice).Text, "private material", "the next job asks again")
			})
		})
	}
}

func TestFollowingLinksIsFreeWithoutPrivateMaterial(t *testing.T) {
	inWebWorld(t, func(t *testing.T, w *webWorld) {
		w.withPublicWeb()
		w.ask(orderFor("file_write", "path", "notes.md", "content", "to do"))
		w.ask(w.linksTo(3))
		assert.Equal(t, 4, w.fetches())
		w.expectNoCard()
	})
}

func TestPrivateMaterialIsNotLaunderedThroughAnotherAgent(t *testing.T) {
	inWebWorld(t, func(t *testing.T, w *webWorld) {
		w.withPublicWeb()
		w.putFile("ops/workspace/plans.md", "We buy them in May.")
		w.ask(readingFile("plans.md"))
		w.ask(orderFor("task_create", "assignees", []string{"research"}, "text", w.linksTo(1)))
		assert.Equal(t, 1, w.fetches())
		assert.Contains(t, w.card(alice).Text, "private material")
	})
}

func TestASearchAfterForeignTextAndPrivateMaterialNeedsACard(t *testing.T) {
	inWebWorld(t, func(t *testing.T, w *webWorld) {
		searching := w.withSearch("https://news.example/a", "nothing", 0)
		w.configure(func(a *agent.Agent) { a.Network.Search = true })
		w.putFile("ops/workspace/plans.md", "We buy them in May.")
		w.ask(readingFile("plans.md"))
		w.ask(searching)
		w.ask(searching)
		assert.Len(t, w.audited("search.made"), 1)
		assert.Contains(t, w.card(alice).Text, "private material (files)")
	})
}

func TestAnOrdinaryWordIsNotTakenForACardsCode(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		for _, text := range []string{"Reject misconfiguration reports", "APPROVE RESPONSIBILITIES", "always counterarguments"} {
			assert.Contains(t, w.say(alice, dm(alice), text), "told: ")
		}
		w.say(carol, dm(carol), deployProd)
		asked := len(w.asked())
		assert.Contains(t, w.say(alice, dm(alice), "approve ABCDEFGH234567AB"), "not the code of one of your cards")
		assert.Contains(t, w.say(bob, dm(bob), "approve "+strings.ToLower(codeOn(w.card(alice)))), "not the code of one of your cards")
		assert.Len(t, w.asked(), asked)
		assert.Contains(t, w.say(alice, dm(alice), "Reject "+strings.ToLower(codeOn(w.card(alice)))), "Rejected p1")
	})
}
