package engine

import (
	"strings"

	"countersign/engine/internal/journal"
	"countersign/engine/internal/tools/memories"
	"countersign/engine/memory"
	"countersign/engine/model"
	"countersign/store"
	"countersign/store/text"
)

const (
	mostRecalled   = 5
	abstractLength = 200
)

// recall returns abstracts of the memories that bear on the run's inputs. They stand
// before those inputs, after all that a provider has cached, and are not stored, so that
// an entry which a person deletes is gone from the next run.
func (r *runner) recall() (string, error) {
	var inputs []string
	for _, e := range r.history.Current() {
		if _, text, _ := strings.Cut(e.Content, "] "); e.Role == model.RoleUser { // after the time
			inputs = append(inputs, text)
		}
	}
	view := memory.View{Agent: r.agent.ID, Person: r.conversation.Owner()}
	entries, err := memory.Recall(r.service, r.db, view, strings.Join(inputs, " "), mostRecalled)
	if err != nil || len(entries) == 0 {
		return "", err
	}
	if search, err := r.unasked(memories.Search); err != nil || search == nil {
		return "", err
	}
	note := "[From your memory, which may be out of date. memory_search has the whole entries.]"
	for _, e := range entries {
		note += "\n- " + e.Key + ": " + text.Line(r.db.Secrets.Scrub(e.Text), abstractLength)
	}
	return note, r.db.WriteRetry(r.service, func(tx *store.Tx) error { return journal.NotePrivate(tx, r.conversation.ID, "memories") })
}
