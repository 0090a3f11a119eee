package identity

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"countersign/engine/agent"
	"countersign/engine/internal/taint"
	"countersign/store"
)

// otherPlaces change an id (?1) to another (?2) wherever it is not the whole of a column named
// agent. A new table needs no entry here if it uses that column name.
var otherPlaces = []string{
	`UPDATE secrets SET agents = (SELECT json_group_array(DISTINCT iif(value = ?1, ?2, value)) FROM json_each(agents))
		WHERE ?1 IN (SELECT value FROM json_each(agents))`,
	`UPDATE tasks SET assignee = trim(replace(',' || assignee || ',', ',' || ?1 || ',', ',' || ?2 || ','), ','), spec = ` + renamedSpec + `
		WHERE instr(',' || assignee || ',', ',' || ?1 || ',')`,
	`UPDATE tasks SET origin = json_set(origin, '$.asked_by.agent', ?2) WHERE root_run != '' AND origin ->> '$.asked_by.agent' = ?1`,
	`UPDATE task_files SET spec = ` + renamedSpec + `
		WHERE EXISTS (SELECT 1 FROM json_each(spec, '$.assignees') WHERE value IN (?1, '@new:' || ?1))`,
	`UPDATE task_comments SET author = 'agent:' || ?2 WHERE author = 'agent:' || ?1`,
	`UPDATE agent_messages SET sender = iif(sender = ?1, ?2, sender), recipient = iif(recipient = ?1, ?2, recipient)
		WHERE ?1 IN (sender, recipient)`,
	`UPDATE OR REPLACE taint_marks SET name = ?2 WHERE kind = 'draft' AND name = ?1`,
}

const renamedSpec = `json_set(spec, '$.assignees', json((SELECT json_group_array(
	CASE value WHEN ?1 THEN ?2 WHEN '@new:' || ?1 THEN '@new:' || ?2 ELSE value END) FROM json_each(spec, '$.assignees'))))`

// agentTables returns the tables that have a column named agent.
func agentTables(q store.Querier) ([]string, error) {
	return store.Values[string](q, `SELECT t.name FROM pragma_table_list t JOIN pragma_table_info(t.name) c
		WHERE t.schema = 'main' AND t.type = 'table' AND c.name = 'agent' ORDER BY t.name`)
}

// Rename makes the plan's moves in every table but the audit. It calls also for each move, for places that it does not know.
func (p *Plan) Rename(tx *store.Tx, also func(tx *store.Tx, from, to string) error) error {
	tables, err := agentTables(tx)
	if err != nil {
		return err
	}
	statements := slices.Clone(otherPlaces)
	for _, table := range tables {
		// What was stored under the new id a moment before the agent had it must not block the rename.
		statements = append(statements, fmt.Sprintf(`UPDATE OR REPLACE %q SET agent = ?2 WHERE agent = ?1`, table))
	}
	// Each move goes through a temporary id, so that two agents can swap theirs.
	var away, back []Move
	for _, m := range p.Moves {
		away, back = append(away, Move{m.From, "~" + m.To}), append(back, Move{"~" + m.To, m.To})
	}
	for _, m := range slices.Concat(away, back) {
		if err := also(tx, m.From, m.To); err != nil {
			return err
		}
		for _, statement := range statements {
			if err := tx.Exec(statement, m.From, m.To); err != nil {
				return fmt.Errorf("rename the agent %s to %s: %w", m.From, m.To, err)
			}
		}
	}
	return nil
}

// storedIDs returns the ids under which anything is stored. A secret's binding does not count,
// as it can be made for an agent that is yet to come.
func storedIDs(q store.Querier) ([]string, error) {
	tables, err := agentTables(q)
	if err != nil {
		return nil, err
	}
	var ids []string
	for _, table := range tables {
		found, err := store.Values[string](q, fmt.Sprintf(`SELECT DISTINCT agent FROM %q WHERE agent IS NOT NULL`, table))
		if err != nil {
			return nil, err
		}
		ids = append(ids, found...)
	}
	slices.Sort(ids)
	return slices.DeleteFunc(slices.Compact(ids), func(id string) bool { return agent.CheckID(id) != nil }), nil
}

// inheritMarks gives taint marks to the files that a new agent's folder came with. A copy gets all
// of the original's marks. A mark of any other agent is taken over if this folder has a file at
// the same path, because files can be copied or kept without the folder's key.
func inheritMarks(tx *store.Tx, e agent.Entry, original string) error {
	a := &agent.Agent{ID: e.ID, Dir: e.Dir}
	files, _ := os.ReadDir(a.Workspace()) // a new agent usually has no workspace yet
	skills, _ := os.ReadDir(filepath.Join(a.Dir, "skills"))
	if original == "" && len(files) == 0 && len(skills) == 0 {
		return nil
	}
	marks, err := store.All(tx, func(m *taint.Mark) []any { return []any{&m.Kind, &m.Agent, &m.Name, &m.Source} },
		`SELECT kind, iif(kind = 'draft', name, agent), name, source FROM taint_marks WHERE kind IN ('file', 'skill', 'draft')`)
	if err != nil {
		return err
	}
	for _, m := range marks {
		carrier, applies := taint.Carrier{Kind: m.Kind, Agent: a.ID, Name: m.Name}, m.Agent == original
		switch {
		case m.Agent == "": // a skill that all agents share
			continue
		case m.Kind == "draft":
			carrier = taint.Carrier{Kind: m.Kind, Name: a.ID}
		case m.Kind == "skill":
			applies = applies || exists(filepath.Join(a.Dir, "skills", m.Name))
		case m.Name == taint.Everything:
			applies = applies || IsGone(m.Agent) && len(files) > 0
		default:
			applies = applies || exists(filepath.Join(a.Workspace(), m.Name))
		}
		if !applies {
			continue
		}
		if err := carrier.Mark(tx, m.Source); err != nil {
			return err
		}
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
