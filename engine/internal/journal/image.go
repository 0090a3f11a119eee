package journal

import (
	"errors"

	"countersign/engine/model"
	"countersign/store"
)

// keptImages is per conversation. A request shows fewer.
const keptImages = 32

// keepImages stores the bytes of those images that bring them along.
func keepImages(tx *store.Tx, conversation int64, images []model.Image) (err error) {
	for _, image := range images {
		if err == nil && image.Data != nil {
			err = errors.Join(tx.Exec(`INSERT OR IGNORE INTO images (conversation, id, data) VALUES (?, ?, ?)`, conversation, image.ID, image.Data),
				tx.Exec(`DELETE FROM images WHERE number IN (SELECT number FROM images WHERE conversation = ? ORDER BY number DESC LIMIT -1 OFFSET ?)`,
					conversation, keptImages))
		}
	}
	return err
}

// ImageData returns an image's bytes, unless they are no longer kept.
func ImageData(q store.Querier, conversation int64, id string) (data []byte, kept bool, err error) {
	return store.Maybe(q, store.Column[[]byte], `SELECT data FROM images WHERE conversation = ? AND id = ?`, conversation, id)
}

// DropImages forgets the bytes of images that will not be shown again.
func DropImages(tx *store.Tx, conversation int64, images []model.Image) (err error) {
	for _, image := range images {
		err = errors.Join(err, tx.Exec(`DELETE FROM images WHERE conversation = ? AND id = ?`, conversation, image.ID))
	}
	return err
}
