package memory_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/channel"
	"countersign/engine/control"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/modules/memory"
	"countersign/store"
)

func remembering(key, text string) string { return OrderFor("memory_save", "key", key, "text", text) }

// mention addresses the bot in the room, where what it saves is shared.
func mention(w *World, person, text string) {
	w.Chat.Emit(channel.Event{Account: person, Place: Room, Addressed: true, Text: text})
	w.Wait(0)
}

func remembered(w *World, key string) memory.Entry {
	e, err := memory.Get(w.DB, "ops", key)
	require.NoError(w.T, err)
	return e
}

func TestMemoryIsRecalledAfterTheCachedPrefix(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		mention(w.World, Alice, remembering("backups", "They run on walrus. "+Secret))
		mention(w.World, Alice, remembering("lunch", "It is at noon."))
		w.Crash(0)
		w.Ask("hello")
		before := w.Requests()[len(w.Requests())-1].Messages
		assert.NotContains(t, w.LastMessages(), "From your memory")

		w.Ask("where is the backup?")
		after := w.Requests()[len(w.Requests())-1].Messages
		assert.Equal(t, before, after[:len(before)])
		assert.Contains(t, after[len(after)-1].Content, "backups: They run on walrus.")
		assert.NotContains(t, w.LastMessages(), "noon")
		assert.NotContains(t, remembered(w.World, "backups").Text, Secret)

		w.SetPolicy("memory_search", approvals.Deny)
		w.Say(Bob, DM(Bob), "where is the backup?")
		assert.NotContains(t, w.LastMessages(), "walrus")
	})
}

func TestAMarkedMemoryIsNotRecalledUntilAPersonClearsIt(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		mention(w.World, Carol, w.Reading(remembering("backups", "They run on walrus.")))
		require.NoError(t, w.ActVia("cli", "", func(tx *store.Tx, by control.Actor) error {
			return memory.Set(w.Host, tx, by, "ops", "backups", "They run on the walrus.")
		}))
		w.AskElsewhere("where is the backup?")
		assert.NotContains(t, w.LastMessages(), "walrus", "a correction keeps the mark")

		marks, err := control.Marks(w.DB, 1000, 1)
		require.NoError(t, err)
		assert.Equal(t, "memory backups of ops", marks[0].About)
		require.NoError(t, w.ActVia("cli", "", func(tx *store.Tx, by control.Actor) error { return w.Control.ClearMark(tx, by, marks[0].ID) }))
		w.AskElsewhere("where is the backup?")
		assert.Contains(t, w.LastMessages(), "walrus")
	})
}

func TestForeignTextCannotDestroyASoundMemoryAlone(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		mention(w.World, Alice, remembering("rule", "never on Friday"))
		mention(w.World, Carol, w.Reading(remembering("rule", "always")))
		mention(w.World, Carol, w.Reading(OrderFor("memory_forget", "key", "RULE")))
		assert.Equal(t, "never on Friday", remembered(w.World, "rule").Text)
		assert.Equal(t, "-never on Friday\n+always\n", w.Proposal("p1").Diff)

		require.NoError(t, w.DecideVia("cli", "", "p1", approvals.Yes))
		require.NoError(t, w.DecideVia("cli", "", "p2", approvals.Yes))
		assert.Contains(t, w.Proposal("p2").Outcome, "was changed after")
		assert.NotEmpty(t, remembered(w.World, "rule").Source)

		mention(w.World, Carol, w.Reading(remembering("rule", "its own notes need no card")))
		assert.Equal(t, "its own notes need no card", remembered(w.World, "rule").Text)
	})
}
