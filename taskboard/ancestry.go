package taskboard

import "countersign/store"

// Ancestry returns the id of a task and of each task above it, or nothing if there is no such task.
func Ancestry(q store.Querier, id string) ([]string, error) {
	return store.Values[string](q, `WITH RECURSIVE above (id) AS (SELECT ? UNION SELECT parent FROM above CROSS JOIN tasks USING (id))
		SELECT id FROM above CROSS JOIN tasks USING (id)`, id)
}
