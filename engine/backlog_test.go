package engine_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
)

// offer hands in a batch of carol's messages, past the adapter.
func (w *world) offer(more bool, texts ...string) {
	batch := channel.Batch{More: more}
	for _, text := range texts {
		batch.Events = append(batch.Events, channel.Event{ID: text, Kind: channel.Posted, Account: carol, Place: dm(carol), Addressed: true, Text: text})
	}
	require.NoError(w.t, w.inbox.Accept(w.t.Context(), batch))
	w.wait(0)
}

func TestABacklogInSeveralBatchesIsTakenByOneRun(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.offer(true, "first", "/agents")
		w.offer(true, "second")
		require.Len(t, w.chat.Posts(dm(carol)), 1, "only the command is answered")
		w.offer(false)
		assert.Len(t, w.chat.Posts(dm(carol)), 2)
		assert.Regexp(t, `(?s)first.*second`, w.lastRequest())
	})
}

func TestABacklogThatNeverEndsHoldsWorkForASecond(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.offer(true, "first")
		w.wait(900 * time.Millisecond)
		w.offer(true, "second")
		assert.Empty(t, w.chat.Posts(dm(carol)))
		w.wait(100 * time.Millisecond)
		assert.Len(t, w.chat.Posts(dm(carol)), 1)
		w.offer(true, "third")
		w.wait(time.Second)
		assert.Len(t, w.chat.Posts(dm(carol)), 2)
	})
}

func TestAFinishedBacklogDoesNotCutTheNextOneShort(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.offer(true, "first")
		w.offer(false)
		w.wait(950 * time.Millisecond)
		w.offer(true, "second")
		w.wait(100 * time.Millisecond)
		w.offer(false, "third")
		assert.Len(t, w.chat.Posts(dm(carol)), 2)
	})
}
