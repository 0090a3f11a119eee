package retention

import (
	"time"

	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/store"
)

// deleteFiles deletes the bytes of attachments that neither a delivery nor a coming answer needs.
func deleteFiles(tx *store.Tx, before time.Time, limit int) (int, error) {
	waiting, err := journal.AttachedFiles(tx)
	if err != nil {
		return 0, err
	}
	return relay.DeleteFiles(tx, before, waiting, limit)
}
