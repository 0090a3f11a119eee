package relay_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/store"
)

func (w *world) stored(f channel.File) []relay.File {
	stored, err := relay.StoreFile(w.Context(), w.db, f)
	require.NoError(w, err)
	return []relay.File{stored}
}

func (w *world) deleteFiles(keep ...string) (chunks int) {
	w.write(func(tx *store.Tx) (err error) {
		chunks, err = relay.DeleteFiles(tx, tx.Now.Add(time.Second), keep, 1000)
		return err
	})
	return chunks
}

func TestFileQueuedUnderFormatOneIsSent(t *testing.T) {
	scene(t, func(w *world) {
		w.post(roomOnA, relay.Answer, "placeholder")
		w.write(func(tx *store.Tx) error {
			return tx.Exec(`UPDATE outbox SET body = '{"files":[{"name":"report.csv","data":"YSxi"}]}'`)
		})
		w.start()
		require.Len(w, w.a.Posts(room), 1)
		assert.Equal(w, &channel.File{Name: "report.csv", Data: []byte("a,b")}, w.a.Posts(room)[0].File)
	})
}

func TestFileThatLostAChunkFailsInsteadOfArrivingShort(t *testing.T) {
	scene(t, func(w *world) {
		big := channel.File{Name: "big.txt", Data: bytes.Repeat([]byte("line\n"), 100_000)}
		w.send(roomOnA, relay.Outgoing{Kind: relay.Answer, Files: w.stored(big)})
		w.write(func(tx *store.Tx) error { return tx.Exec(`DELETE FROM file_chunks WHERE id = 2`) })
		w.start()
		assert.Empty(w, w.a.Posts(room))
		assert.Equal(w, "failed", w.first().State)
		assert.Contains(w, w.first().Cause, "bytes of big.txt")
	})
}

func TestOnlyFilesThatNobodyNeedsAreDeleted(t *testing.T) {
	scene(t, func(w *world) {
		file := channel.File{Name: "a.txt", Data: []byte("a")}
		w.send(roomOnA, relay.Outgoing{Kind: relay.Answer, Files: w.stored(file)})
		waiting := w.stored(file)[0]
		w.stored(file)
		assert.Equal(w, 1, w.deleteFiles(waiting.ID))
		assert.Equal(w, 1, w.deleteFiles())
		w.start()
		assert.Equal(w, &file, w.a.Posts(room)[0].File)
	})
}
