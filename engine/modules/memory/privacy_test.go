package memory_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"countersign/approvals"
	. "countersign/engine/internal/enginetest"
)

const salary = "Salary day is the 25th, and the salary is 91,000."

func TestAMemoryFromADirectChatIsThatPersonsAlone(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		searching := OrderFor("memory_search", "query", "salary")
		w.Say(Carol, DM(Carol), remembering("salary", salary))
		w.Say(Carol, DM(Carol), "/new")
		for _, text := range []string{"when is salary day?", searching, OrderFor("memory_search", "query", "")} {
			w.Say(Bob, DM(Bob), text)
			assert.NotContains(t, w.LastMessages(), "91,000", "another person")
			w.Say(Carol, Room, "/delegate ops "+text)
			assert.NotContains(t, w.LastMessages(), "91,000", "her own question in a room")
		}
		for _, key := range []string{"salary", "@carol/salary"} {
			w.Say(Bob, DM(Bob), OrderFor("memory_forget", "key", key))
			assert.Contains(t, w.LastInput(), "has no memory")
		}
		w.Say(Bob, DM(Bob), remembering("salary", "Mine is 50,000."))

		w.Say(Carol, DM(Carol), "when is salary day?")
		assert.Contains(t, w.LastMessages(), "91,000")
		assert.NotContains(t, w.LastMessages(), "50,000")
		w.Say(Carol, DM(Carol), "/new")
		w.Say(Carol, DM(Carol), "/delegate ops,research "+searching)
		assert.Positive(t, w.TimesTold("91,000"), "a task given there sees it")
	})
}

func TestAMemoryIsSharedFromARoomOrOnRequest(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		sharing := func(key string) string {
			return OrderFor("memory_save", "key", key, "text", "The "+key+" is green.", "shared", true)
		}
		w.Say(Carol, Room, "/delegate ops "+remembering("door", "The door is green."))
		w.Say(Carol, DM(Carol), remembering("gate", "The gate is red."))
		w.Say(Carol, DM(Carol), sharing("gate"))
		w.Say(Bob, DM(Bob), "door and gate?")
		assert.Contains(t, w.LastMessages(), "The door is green.")
		assert.Contains(t, w.LastMessages(), "The gate is green.")
		assert.Equal(t, 2, w.CountRows("memories"), "sharing moves the entry")

		w.Ask(w.Reading(sharing("roof")))
		assert.Contains(t, w.Card(Alice).Text, "shares something from a direct chat", "a page cannot have it shared")
	})
}

func TestAMemorysCardMasksASecretThatWasSetLater(t *testing.T) {
	const value = "first-half-of-it\nsecond-half-of-it"
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.Ask(OrderFor("memory_save", "key", "login", "text", "Sign in with:\n"+value))
		w.DB.Secrets.Add(value)
		w.SetPolicy("memory_forget", approvals.Approve)
		w.Ask(OrderFor("memory_forget", "key", "login"))
		assert.Contains(t, w.Card(Alice).Text, "Sign in with:")
		assert.NotContains(t, w.Card(Alice).Text, "half-of-it")
	})
}
