package people

import (
	"errors"

	"countersign/store"
)

// Restored ends the pairing codes that came back with a backup, as they may have been used since.
func Restored(tx *store.Tx) error {
	return errors.Join(tx.Exec(`DELETE FROM pairing_codes`), tx.Exec(`DELETE FROM pairing_guesses`))
}
