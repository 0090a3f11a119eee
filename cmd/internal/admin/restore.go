package admin

import (
	"errors"

	"countersign/store"
)

// Restored ends the links and sessions that came back with a backup.
func Restored(tx *store.Tx) error {
	return errors.Join(tx.Exec(`DELETE FROM admin_passes`), tx.Exec(`DELETE FROM admin_listener`))
}
