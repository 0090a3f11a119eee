package approvals

import (
	"time"

	"countersign/store"
)

// longestTallied is the size, in bytes, of the arguments up to which a command is read from them.
const longestTallied = 2048

// A Tally counts the calls of one agent that look alike to the policy, and that people decided the same way.
type Tally struct {
	Tool  string
	Facts Facts
	// Command and Precondition are set only for a tool that runs shell commands. A very long command is left out.
	Command, Precondition string
	Scope                 string
	// Tainted means that their runs had read foreign text.
	Tainted  bool
	Rejected bool
	Count    int
}

// Tallies sums up an agent's newest proposals since a time, newest first. It looks at up to limit that were rejected, and
// as many that were let through. Of those it leaves out the ones that no person was asked about.
func Tallies(q store.Querier, agent string, since time.Time, commandTools []string, limit int) ([]Tally, error) {
	const newest = `SELECT * FROM (SELECT number FROM proposals INDEXED BY proposals_decided WHERE agent = ?1 AND created_at >= ?2
		AND state NOT IN ('pending', 'expired', 'withdrawn') AND (state = 'rejected') = `
	return store.All(q, func(t *Tally) []any {
		return []any{&t.Tool, store.JSON(&t.Facts), &t.Command, &t.Precondition, &t.Scope, &t.Tainted, &t.Rejected, &t.Count}
	}, `WITH newest AS (`+newest+`0 ORDER BY created_at DESC LIMIT ?4) UNION ALL `+newest+`1 ORDER BY created_at DESC LIMIT ?4)),
		commands AS (SELECT value FROM json_each(?3))
		SELECT tool, facts, iif(tool IN commands AND octet_length(args) <= ?5, coalesce(args ->> 'command', ''), ''), iif(tool IN commands, precondition, ''),
			iif(min(scope) = max(scope), min(scope), ''), taint != '', state = 'rejected', count(*)
		FROM newest CROSS JOIN proposals USING (number) WHERE state = 'rejected' OR EXISTS (SELECT 1 FROM votes WHERE proposal = 'p' || number)
		GROUP BY 1, 2, 3, 4, 6, 7 ORDER BY max(number) DESC`, agent, since, store.JSON(commandTools), limit, longestTallied)
}
