package journal

import (
	"time"

	"countersign/engine/model"
	"countersign/store"
)

// An EarlierRun is a run whose messages another may look through.
type EarlierRun struct {
	Number, Conversation int64
	Task                 string
	Direct               bool
	StartedAt            time.Time
}

// EarlierRuns returns the runs of the reader's agent with the reader's person that started before a time, newest
// first, without the run that asks. Those of a direct chat are for readers that the person owns. What retention has
// hidden is left out; it differs from what a compaction has hidden in having no summary.
func EarlierRuns(q store.Querier, reader Conversation, asking string, before time.Time, limit int) ([]EarlierRun, error) {
	return store.All(q, func(r *EarlierRun) []any { return []any{&r.Number, &r.Conversation, &r.Task, &r.Direct, &r.StartedAt} },
		`SELECT r.number, c.id, r.task, c.direct, r.started_at FROM conversations c CROSS JOIN runs r INDEXED BY runs_by_conversation ON r.conversation = c.id
		WHERE c.person = ?1 AND ?1 != '' AND c.agent = ?2 AND (NOT c.direct OR ?3) AND c.active_at > 0
			AND (r.number >= c.first_run OR c.summary != '') AND r.number != ?4 AND r.started_at < ?5
		ORDER BY r.number DESC LIMIT ?6`,
		reader.With.Person, reader.Agent, reader.Owner() != "", runNumber(asking), before, limit)
}

// A Saying is the text of a message to or from an agent.
type Saying struct {
	Role model.Role
	Text string
	At   time.Time
}

// SaidIn returns up to limit of a run's sayings, newest first. Calls, their results and news are none.
func SaidIn(q store.Querier, r EarlierRun, limit int) ([]Saying, error) {
	return store.All(q, func(s *Saying) []any { return []any{&s.Role, &s.Text, &s.At} },
		`SELECT role, substr(body ->> 'content', coalesce(body ->> 'text_start', 0) + 1), created_at FROM messages
		WHERE conversation = ? AND run = ? AND role IN ('user', 'assistant') AND body ->> 'content' != ''
			AND body ->> 'news' IS NULL AND body ->> 'saving' IS NULL ORDER BY id DESC LIMIT ?`, r.Conversation, r.Number, limit)
}
