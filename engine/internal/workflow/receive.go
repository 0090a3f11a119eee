package workflow

import (
	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/store"
)

// Material is what must be known about a text that enters a conversation.
type Material struct {
	// Source is where it came from, if it is foreign.
	Source string
	// Private says what it holds, if that is private.
	Private string
	// Page is the text itself if it is a web page, whose addresses the agent may then follow.
	Page string
}

// Receive records that a text enters a conversation. It is the only way in which a conversation
// is marked, as [taint.Frame] is the only way in which foreign text is shown to a model.
func Receive(tx *store.Tx, conversation int64, m Material) error {
	if err := taint.Conversation(conversation).Mark(tx, m.Source); err != nil {
		return err
	}
	if err := journal.NotePrivate(tx, conversation, m.Private); err != nil {
		return err
	}
	return taint.Remember(tx, conversation, m.Page, false)
}
