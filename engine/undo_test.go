package engine_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/engine"
	"countersign/engine/control"
	. "countersign/engine/internal/enginetest"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/storetest"
)

func overwriting(name, content string) string {
	return OrderFor("file_write", "path", name, "content", content)
}

func TestUndoBringsBackWhatAPageHadOverwritten(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.PutOpsFile("contracts.md", "signed")
		w.PutOpsFile("prices.md", "10 euros")
		w.PutOpsFile("old.md", "old")
		w.Ask(w.Reading(overwriting("contracts.md", "void") + "\n" + overwriting("new/made.md", "made") + "\n" +
			OrderFor("file_edit", "path", "prices.md", "old", "10", "new", "1") + "\n" + OrderFor("file_delete", "path", "old.md")))
		require.Equal(t, "void", w.ReadOpsFile("contracts.md"))

		reply := w.Ask("/undo r1")
		require.Equal(t, "signed", w.ReadOpsFile("contracts.md"), reply)
		assert.Equal(t, "10 euros", w.ReadOpsFile("prices.md"))
		assert.Equal(t, "old", w.ReadOpsFile("old.md"))
		assert.NoDirExists(t, w.OpsPath("new"))
		assert.Contains(t, reply, "Put back: contracts.md, old.md, prices.md")
		assert.Contains(t, reply, "Removed: new/made.md")
		require.Len(t, w.Audited("undo.done"), 1)
		assert.Equal(t, "person:carol", w.Audited("undo.done")[0].Name)
		assert.Contains(t, w.Ask("/undo r1"), "already")

		w.Ask("hello")
		assert.Contains(t, w.LastMessages(), "carol has taken back the file changes of r1")

		assert.Contains(t, reply, "undo u1")
		w.Ask("/undo u1")
		assert.Equal(t, "void", w.ReadOpsFile("contracts.md"), "an undo loses nothing itself")
		assert.Equal(t, "made", w.ReadOpsFile("new/made.md"))
		assert.NoFileExists(t, w.OpsPath("old.md"))
	})
}

func TestUndoRefusesWhereAFileHasChangedSince(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.PutOpsFile("a.md", "a0")
		w.PutOpsFile("b.md", "b0")
		w.Ask(overwriting("a.md", "a1") + "\n" + overwriting("b.md", "b1"))
		w.Ask(overwriting("b.md", "b2"))

		reply := w.Ask("/undo r1")
		require.Contains(t, reply, "b.md has changed since")
		assert.Contains(t, reply, "undo r2 first")
		assert.Equal(t, "a1b2", w.ReadOpsFile("a.md")+w.ReadOpsFile("b.md"))
		assert.Len(t, w.Audited("undo.refused"), 1)

		w.Ask("/undo r2")
		w.Ask("/undo r1")
		assert.Equal(t, "a0b0", w.ReadOpsFile("a.md")+w.ReadOpsFile("b.md"))
	})
}

func TestUndoAloneListsTheRunsThatOneMayTakeBack(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		assert.Contains(t, w.Ask("/undo"), "no file changes")
		w.Ask(overwriting("diary.md", "dear diary"))
		w.Say(Carol, Room, w.Chat.Mention()+overwriting("agenda.md", "item 1"))
		w.Ask("hello")

		list := w.Ask("/undo")
		assert.Regexp(t, `(?s)undo r2 · ops.*Created agenda.md.*undo r1 · ops.*Created diary.md`, list)
		assert.NotContains(t, list, "r3")
		assert.Equal(t, "item 1", w.ReadOpsFile("agenda.md"), "the list changes nothing")
		for _, list := range []string{w.Say(Carol, Room, "/undo"), w.AskElsewhere("/undo")} {
			assert.Contains(t, list, "undo r2")
			assert.NotContains(t, list, "diary")
		}
		w.AddPerson("dora", "dora")
		assert.Contains(t, w.Say("dora", Room, "/undo"), "no file changes")
		assert.Contains(t, w.Say("dora", Room, "/undo r2"), "Only an approver can undo someone else's run")
		assert.Contains(t, w.AskElsewhere("/undo R2"), "Removed: agenda.md")
		assert.Contains(t, w.Say("dora", Room, "/undo u1"), "Only an approver")
		assert.Contains(t, w.Ask("/undo"), "(undone already)")

		assert.Contains(t, w.Ask("/undo r3"), "r3 changed no file")
		assert.Contains(t, w.Ask("/undo t1"), "undo alone lists")
		assert.Contains(t, w.Ask("/undo r1 r2"), "Write it like this")
	})
}

func TestUndoWaitsForTheRunAndCoversItsApprovedCalls(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.PutOpsFile("a.md", "a0")
		w.SetPolicy("file_write", approvals.Approve)
		w.Say(Carol, DM(Carol), overwriting("a.md", "a1"))
		w.Press(Alice, w.Card(Alice), "Approve")
		require.Equal(t, "a1", w.ReadOpsFile("a.md"))
		w.Say(Carol, DM(Carol), "/undo r1")
		assert.Equal(t, "a0", w.ReadOpsFile("a.md"))

		w.Say(Carol, DM(Carol), "hang")
		runs, err := control.Runs(w.DB, 1)
		require.NoError(t, err)
		assert.Contains(t, w.Say(Carol, DM(Carol), "/undo "+runs[0].ID), "still running")
	})
}

func TestUndoMovesMarksWithTheText(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		marked := func() bool {
			w.AskElsewhere("/new")
			w.AskElsewhere(OrderFor("file_read", "path", "notes.md"))
			return strings.Contains(w.LastMessages(), "<untrusted-")
		}
		w.PutOpsFile("notes.md", "ours")
		w.Ask(w.Reading(overwriting("notes.md", "theirs")))
		require.True(t, marked())
		w.Ask("/undo r1")
		assert.False(t, marked(), "the foreign text is gone")
		w.Ask("/undo u1")
		assert.True(t, marked(), "and back")

		w.AskElsewhere(OrderFor("file_delete", "path", "notes.md"))
		w.ClearMarks("file")
		w.AskElsewhere("/new")
		w.AskElsewhere(OrderFor("file_restore", "path", "notes.md"))
		assert.True(t, marked(), "the trash remembers it too")
	})
}

func TestAnUndoThatWasAskedForSurvivesAKill(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.PutOpsFile("a.md", "a0")
		w.Say(Carol, DM(Carol), overwriting("a.md", "a1"))
		w.Stop()
		path := filepath.Join(w.Dir, "countersign.db")
		db, err := store.Open(t.Context(), path, nil, engine.Schema)
		require.NoError(t, err)
		storetest.Write(t, db, func(tx *store.Tx) error {
			by := control.Actor{Person: people.Person{Name: Carol}, Audit: audit.Person(Carol, "chat", "test")}
			_, err := w.Control.Undo(tx, by, "r1", relay.Address{Person: Carol, Channel: "chat", Place: DM(Carol)})
			return err
		})
		require.NoError(t, db.Close())

		assert.Contains(t, w.Hear(DM(Carol), func() { w.Start(path) }), "Put back: a.md")
		assert.Equal(t, "a0", w.ReadOpsFile("a.md"))
	})
}
