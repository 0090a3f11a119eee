package relay

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"countersign/channel"
	"countersign/store"
)

const (
	chunkBytes = 64 << 10
	// bytesPerWrite is the most of a file that one transaction stores, and so what another writer may wait for.
	bytesPerWrite = 4 * chunkBytes
)

// A File is an attachment whose bytes are in the database. Passing it on costs a transaction nothing.
type File struct {
	Name string `json:"name"`
	ID   string `json:"id,omitempty"`
	Size int    `json:"size,omitempty"`
	// Data holds the bytes of a file that was queued under format 1, which has no ID.
	Data []byte `json:"data,omitempty"`
}

// StoreFile masks the secrets in a file and stores it, in many short transactions. It refuses an
// archive that holds one. A file that no delivery comes to use is deleted by [DeleteFiles].
func StoreFile(ctx context.Context, db *store.DB, f channel.File) (File, error) {
	if db.Secrets.KnowsInArchive(f.Data) {
		return File{}, fmt.Errorf("%s holds a secret in compressed form, which cannot be masked; pack it again without the secret",
			db.Secrets.Scrub(f.Name))
	}
	data := []byte(db.Secrets.Scrub(string(f.Data)))
	stored := File{Name: db.Secrets.Scrub(f.Name), ID: rand.Text(), Size: len(data)}
	for from := 0; from < len(data); from += bytesPerWrite {
		err := db.WriteRetry(ctx, func(tx *store.Tx) error { return stored.insert(tx, data, from, min(from+bytesPerWrite, len(data))) })
		if err != nil {
			return File{}, fmt.Errorf("store the file %s: %w", stored.Name, err)
		}
	}
	return stored, nil
}

// StoreText is [StoreFile] for a text of a few megabytes at most, within the caller's transaction.
func StoreText(tx *store.Tx, name, content string) (File, error) {
	data := []byte(tx.Scrub(content))
	stored := File{Name: tx.Scrub(name), ID: rand.Text(), Size: len(data)}
	return stored, stored.insert(tx, data, 0, len(data))
}

// insert stores the chunks that start between from and to.
func (f File) insert(tx *store.Tx, data []byte, from, to int) error {
	for at := from; at < to; at += chunkBytes {
		err := tx.Exec(`INSERT INTO file_chunks (file, position, created_at, data) VALUES (?, ?, ?, ?)`, f.ID, at, tx.Now, data[at:min(at+chunkBytes, len(data))])
		if err != nil {
			return err
		}
	}
	return nil
}

func (f File) load(q store.Querier) (*channel.File, error) {
	if f.ID == "" {
		return &channel.File{Name: f.Name, Data: f.Data}, nil
	}
	chunks, err := store.Values[[]byte](q, `SELECT data FROM file_chunks WHERE file = ? ORDER BY position`, f.ID)
	if err != nil {
		return nil, err
	}
	data := slices.Concat(chunks...)
	if len(data) != f.Size {
		return nil, fmt.Errorf("the database holds %d of the %d bytes of %s", len(data), f.Size, f.Name)
	}
	return &channel.File{Name: f.Name, Data: data}, nil
}

// attachFiles keeps the files for as long as the delivery is kept.
func attachFiles(tx *store.Tx, delivery int64, files []File) error {
	for _, f := range files {
		if err := tx.Exec(`INSERT OR IGNORE INTO outbox_files VALUES (?, ?)`, delivery, f.ID); err != nil {
			return err
		}
	}
	return nil
}

// DeleteFiles deletes up to limit chunks of the files that were stored before a time, belong to
// no delivery, and have none of the ids in keep. It counts the chunks.
func DeleteFiles(tx *store.Tx, before time.Time, keep []string, limit int) (int, error) {
	gone, err := store.Values[int64](tx, `DELETE FROM file_chunks WHERE id IN (SELECT id FROM file_chunks WHERE created_at < ?
		AND file NOT IN (SELECT file FROM outbox_files) AND file NOT IN (SELECT value FROM json_each(?)) LIMIT ?) RETURNING id`,
		before, store.JSON(append([]string{}, keep...)), limit)
	return len(gone), err
}
