package backup

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"slices"

	"countersign/store"
)

// sortAsMade puts the backups that the audit knows last, in the order in which they were made.
// Their names hold the clock's time, which may have been wrong.
func sortAsMade(q store.Querier, names []string) error {
	rows, err := latest(q, rowsRead)
	if err != nil {
		return err
	}
	order := map[string]int64{}
	for _, row := range rows {
		if row.Action == restored { // the rows before it lack the backups that were made after the restored one
			break
		}
		var d struct{ File string }
		if row.Action == made && json.Unmarshal(row.Detail, &d) == nil {
			order[filepath.Base(d.File)] = row.ID
		}
	}
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(order[a], order[b]) })
	return nil
}
