package relay_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/store"
)

func TestARestoreRepeatsNoMessageInOrOut(t *testing.T) {
	scene(t, func(w *world) {
		w.post(aliceOnA, relay.Notice, "perhaps sent")
		w.postCard(openCard("decide"), aliceOnA)
		old, err := relay.Copies(w.db, "p1")
		require.NoError(w, err)
		w.a.Emit(channel.Event{ID: "1", Account: "1001", Place: direct, Text: "old", Addressed: true, SentAt: time.Now()})
		w.pass(time.Minute)
		w.write(func(tx *store.Tx) error {
			_, err := w.outbox.Restored(tx)
			return err
		})
		w.a.Emit(channel.Event{ID: "2", Account: "1001", Place: direct, Text: "new", Addressed: true, SentAt: time.Now()})
		w.start()
		w.pass(time.Hour)

		require.Len(w, w.events(), 1)
		assert.Equal(w, "new", w.events()[0].Text)
		assert.Len(w, texts(w.a, direct), 2)
		assert.Len(w, saying(w.a, direct, "decide"), 1)
		assert.Len(w, saying(w.a, direct, "not acted on"), 1)
		assert.Equal(w, relay.Counts{Unknown: 1}, w.counts())
		_, valid, err := relay.CopyByCode(w.db, old[0].Code, "alice")
		require.NoError(w, err)
		assert.False(w, valid)
	})
}
