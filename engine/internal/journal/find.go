package journal

import (
	"countersign/channel/relay"
	"countersign/store"
)

// OpenChat returns the conversation that the person's next message to the agent at the place would join, if there is one.
func OpenChat(q store.Querier, agent string, at relay.Address) (Conversation, bool, error) {
	return store.Maybe(q, (*Conversation).fields, selectConversations+
		`WHERE person = ? AND channel = ? AND chat = ? AND thread = ? AND scope = '' AND agent = ? AND NOT closed`,
		at.Person, at.Channel, at.Place.Chat, at.Place.Thread, agent)
}

// ChatRunsUnder returns a root run and those that it has led to, as far as they work in a chat and on no task, oldest first.
func ChatRunsUnder(q store.Querier, root string) ([]Run, error) {
	return store.All(q, (*Run).fields, selectRuns+`WHERE task = '' AND number IN
		(SELECT ?2 UNION SELECT number FROM runs WHERE root = ?1 AND root != '') ORDER BY number`, root, runNumber(root))
}
