package gate

import (
	"time"

	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/store"
)

// Marks is what the gate goes by when it judges the calls of a conversation.
type Marks struct {
	// Since is when the conversation was marked, or zero if it is not.
	Since time.Time
	// Sources are where its foreign text came from, oldest first. Partial means that there may be others.
	Sources []string
	Partial bool
	// Private names the first private material that it has read, if any.
	Private string
}

// MarksOf returns why a conversation is marked, with the sources that a card would name.
func MarksOf(q store.Querier, conversation int64) (m Marks, err error) {
	if m.Private, err = journal.PrivateMaterial(q, conversation); err != nil {
		return m, err
	}
	if m.Since, err = taint.Conversation(conversation).Since(q); err != nil || m.Since.IsZero() {
		return m, err
	}
	read, err := readingOf(q, journal.Run{Conversation: conversation}, readingBytes)
	m.Sources, m.Partial = read.sources, read.partial
	return m, err
}
