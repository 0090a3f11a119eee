package engine_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	. "countersign/engine/internal/enginetest"
)

// offer hands in a batch of carol's messages, past the adapter.
func offer(w *World, more bool, texts ...string) {
	batch := channel.Batch{More: more}
	for _, text := range texts {
		batch.Events = append(batch.Events, channel.Event{ID: text, Kind: channel.Posted, Account: Carol, Place: DM(Carol), Addressed: true, Text: text})
	}
	require.NoError(w.T, w.Inbox.Accept(w.T.Context(), batch))
	w.Wait(0)
}

func TestABacklogInSeveralBatchesIsTakenByOneRun(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		offer(w, true, "first", "/agents")
		offer(w, true, "second")
		require.Len(t, w.Chat.Posts(DM(Carol)), 1, "only the command is answered")
		offer(w, false)
		assert.Len(t, w.Chat.Posts(DM(Carol)), 2)
		assert.Regexp(t, `(?s)first.*second`, w.LastMessages())
	})
}

func TestABacklogThatNeverEndsHoldsWorkForASecond(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		offer(w, true, "first")
		w.Wait(900 * time.Millisecond)
		offer(w, true, "second")
		assert.Empty(t, w.Chat.Posts(DM(Carol)))
		w.Wait(100 * time.Millisecond)
		assert.Len(t, w.Chat.Posts(DM(Carol)), 1)
		offer(w, true, "third")
		w.Wait(time.Second)
		assert.Len(t, w.Chat.Posts(DM(Carol)), 2)
	})
}

func TestAFinishedBacklogDoesNotCutTheNextOneShort(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		offer(w, true, "first")
		offer(w, false)
		w.Wait(950 * time.Millisecond)
		offer(w, true, "second")
		w.Wait(100 * time.Millisecond)
		offer(w, false, "third")
		assert.Len(t, w.Chat.Posts(DM(Carol)), 2)
	})
}
