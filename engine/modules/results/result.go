package results

import (
	"fmt"
	"time"

	"countersign/engine/internal/handoff"
	"countersign/store"
	"countersign/store/audit"
)

const (
	resultsKept    = 400 * 24 * time.Hour
	mostResultsRun = 200
	// These are in characters.
	longestTitle     = 300
	longestReference = 2000
)

// resultTypes are fixed, as an agent's record holds no word that a model has chosen.
var resultTypes = []string{"report", "finding", "recommendation", "change", "document", "answer"}

// A Result is something that a run has produced, by its own account.
type Result struct {
	Number    int64  `json:"-"`
	Agent     string `json:"agent"`
	Run       string `json:"run"`
	Type      string `json:"type"`
	Title     string `json:"title"`
	Reference string `json:"reference"`
	// Owner is the person from whose direct chat it comes, if any.
	Owner string `json:"person,omitempty"`
	// Source is that of the foreign text that the run had read, if any.
	Source string    `json:"source"`
	At     time.Time `json:"at"`
}

func (r *Result) fields() []any {
	return []any{&r.Number, &r.Agent, &r.Run, &r.Type, &r.Title, &r.Reference, &r.Owner, &r.Source, &r.At}
}

// results returns those whose number is below before, newest first.
func (v view) results(q store.Querier, before int64, limit int) ([]Result, error) {
	return store.All(q, (*Result).fields, `SELECT number, agent, run, type, title, reference, owner, source, at FROM results
		WHERE `+visible+`AND number < ?4 ORDER BY number DESC LIMIT ?5`, v.args(before, limit)...)
}

type resultArgs struct{ Type, Title, Reference string }

func addResult(tx *store.Tx, c handoff.Caller, args resultArgs) (_ string, err error) {
	if args.Title, err = oneLine(c, "title", args.Title, longestTitle); err != nil {
		return "", err
	}
	if args.Reference != "" {
		if args.Reference, err = oneLine(c, "reference", args.Reference, longestReference); err != nil {
			return "", err
		}
	}
	made, err := store.Value[int](tx, `SELECT count(*) FROM results WHERE run = ?`, c.Record.ID)
	if err != nil {
		return "", err
	}
	if made >= mostResultsRun {
		return "", fmt.Errorf("a run can register %d results at most; sum the rest up in your answer", mostResultsRun)
	}
	added, err := tx.Changed(`INSERT OR IGNORE INTO results (agent, owner, run, type, title, reference, source, at) VALUES (?, ?, ?, ?, ?, ?, ?, ?)`,
		c.Record.Agent, c.Conversation.Owner(), c.Record.ID, args.Type, args.Title, args.Reference, sourceOf(c), tx.Now)
	if err != nil || !added {
		return "You have registered that already.", err
	}
	return "Registered.", audit.Append(tx, c.Actor(), "result.added", c.Record.ID, audit.Detail{"type": args.Type, "task": c.Task.ID})
}

// Tally implements [module.Tallier].
func (Module) Tally(q store.Querier, agent string, since time.Time) (map[string]int, error) {
	type row struct {
		noun  string
		count int
	}
	rows, err := store.All(q, func(r *row) []any { return []any{&r.noun, &r.count} }, `SELECT type, count(*) FROM results WHERE agent = ?1 AND at >= ?2 GROUP BY type
		UNION ALL SELECT 'claim', count(*) FROM claims WHERE agent = ?1 AND made_at >= ?2 HAVING count(*) > 0`, agent, since)
	counts := map[string]int{}
	for _, r := range rows {
		counts[r.noun] = r.count
	}
	return counts, err
}
