package api

import "countersign/store"

// Restored ends the tokens that came back with a backup, as any may have been revoked
// since, and returns their names.
func Restored(tx *store.Tx) ([]string, error) {
	if err := tx.Exec(`DELETE FROM api_requests`); err != nil {
		return nil, err
	}
	return store.Values[string](tx, `DELETE FROM api_tokens RETURNING name`)
}
