package api

import "countersign/store"

// Forget drops the request that made a task or an ask which is being deleted.
func Forget(tx *store.Tx, id string) error {
	return tx.Exec(`DELETE FROM api_requests WHERE resource = ?`, id)
}
