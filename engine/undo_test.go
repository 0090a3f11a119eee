package engine_test

import (
	"os"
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
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/storetest"
)

// opsFile returns the path of a file in the workspace of ops.
func (w *world) opsFile(name string) string {
	return filepath.Join(w.currentSettings().Get("ops").Workspace(), name)
}

func (w *world) putOpsFile(name, content string) {
	require.NoError(w.t, os.MkdirAll(filepath.Dir(w.opsFile(name)), 0o700))
	require.NoError(w.t, os.WriteFile(w.opsFile(name), []byte(content), 0o600))
}

func overwriting(name, content string) string {
	return orderFor("file_write", "path", name, "content", content)
}

func TestUndoBringsBackWhatAPageHadOverwritten(t *testing.T) {
	inWebWorld(t, func(t *testing.T, w *webWorld) {
		w.putOpsFile("contracts.md", "signed")
		w.putOpsFile("prices.md", "10 euros")
		w.putOpsFile("old.md", "old")
		w.ask(w.reading(overwriting("contracts.md", "void") + "\n" + overwriting("new/made.md", "made") + "\n" +
			orderFor("file_edit", "path", "prices.md", "old", "10", "new", "1") + "\n" + orderFor("file_delete", "path", "old.md")))
		require.Equal(t, "void", w.left("contracts.md"))

		reply := w.ask("/undo r1")
		require.Equal(t, "signed", w.left("contracts.md"), reply)
		assert.Equal(t, "10 euros", w.left("prices.md"))
		assert.Equal(t, "old", w.left("old.md"))
		assert.NoDirExists(t, w.opsFile("new"))
		assert.Contains(t, reply, "Put back: contracts.md, old.md, prices.md")
		assert.Contains(t, reply, "Removed: new/made.md")
		require.Len(t, w.audited("undo.done"), 1)
		assert.Equal(t, "person:carol", w.audited("undo.done")[0].Name)
		assert.Contains(t, w.ask("/undo r1"), "already")

		w.ask("hello")
		assert.Contains(t, w.lastRequest(), "carol has taken back the file changes of r1")

		assert.Contains(t, reply, "undo u1")
		w.ask("/undo u1")
		assert.Equal(t, "void", w.left("contracts.md"), "an undo loses nothing itself")
		assert.Equal(t, "made", w.left("new/made.md"))
		assert.NoFileExists(t, w.opsFile("old.md"))
	})
}

func TestUndoRefusesWhereAFileHasChangedSince(t *testing.T) {
	inWebWorld(t, func(t *testing.T, w *webWorld) {
		w.putOpsFile("a.md", "a0")
		w.putOpsFile("b.md", "b0")
		w.ask(overwriting("a.md", "a1") + "\n" + overwriting("b.md", "b1"))
		w.ask(overwriting("b.md", "b2"))

		reply := w.ask("/undo r1")
		require.Contains(t, reply, "b.md has changed since")
		assert.Contains(t, reply, "undo r2 first")
		assert.Equal(t, "a1b2", w.left("a.md")+w.left("b.md"))
		assert.Len(t, w.audited("undo.refused"), 1)

		w.ask("/undo r2")
		w.ask("/undo r1")
		assert.Equal(t, "a0b0", w.left("a.md")+w.left("b.md"))
	})
}

func TestACopyOfAFileWithAKeyGetsNoSilentMask(t *testing.T) {
	inWebWorld(t, func(t *testing.T, w *webWorld) {
		w.putOpsFile("guide.md", "key = AKIA"+"IOSFODNN7EXAMPLE")
		w.ask(orderFor("file_read", "path", "guide.md"))
		require.Contains(t, w.lastRequest(), "key = [secret]")

		w.ask(overwriting("copy.md", "key = [secret]"))
		assert.NoFileExists(t, w.opsFile("copy.md"))
		assert.Contains(t, w.lastRequest(), "only stands for a value that you cannot see")

		// The model's own words are masked before the tool sees them.
		w.ask(overwriting("typed.md", "key = AKIA"+"IOSFODNN7EXAMPLE"))
		assert.NoFileExists(t, w.opsFile("typed.md"))
	})
}

func TestUndoAloneListsTheRunsThatOneMayTakeBack(t *testing.T) {
	inWebWorld(t, func(t *testing.T, w *webWorld) {
		assert.Contains(t, w.ask("/undo"), "no file changes")
		w.ask(overwriting("diary.md", "dear diary"))
		w.say(carol, room, w.chat.Mention()+overwriting("agenda.md", "item 1"))
		w.ask("hello")

		list := w.ask("/undo")
		assert.Regexp(t, `(?s)undo r2 · ops.*Created agenda.md.*undo r1 · ops.*Created diary.md`, list)
		assert.NotContains(t, list, "r3")
		assert.Equal(t, "item 1", w.left("agenda.md"), "the list changes nothing")
		for _, list := range []string{w.say(carol, room, "/undo"), w.askElsewhere("/undo")} {
			assert.Contains(t, list, "undo r2")
			assert.NotContains(t, list, "diary")
		}
		w.addPerson("dora", "dora")
		assert.Contains(t, w.say("dora", room, "/undo"), "no file changes")
		assert.Contains(t, w.say("dora", room, "/undo r2"), "Only an approver can undo someone else's run")
		assert.Contains(t, w.askElsewhere("/undo R2"), "Removed: agenda.md")
		assert.Contains(t, w.say("dora", room, "/undo u1"), "Only an approver")
		assert.Contains(t, w.ask("/undo"), "(undone already)")

		assert.Contains(t, w.ask("/undo r3"), "r3 changed no file")
		assert.Contains(t, w.ask("/undo t1"), "undo alone lists")
		assert.Contains(t, w.ask("/undo r1 r2"), "Write it like this")
	})
}

func TestUndoWaitsForTheRunAndCoversItsApprovedCalls(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.putOpsFile("a.md", "a0")
		w.setPolicy("file_write", approvals.Approve)
		w.say(carol, dm(carol), overwriting("a.md", "a1"))
		w.press(alice, w.card(alice), "Approve")
		require.Equal(t, "a1", w.left("a.md"))
		w.say(carol, dm(carol), "/undo r1")
		assert.Equal(t, "a0", w.left("a.md"))

		w.say(carol, dm(carol), "hang")
		runs, err := control.Runs(w.db, 1)
		require.NoError(t, err)
		assert.Contains(t, w.say(carol, dm(carol), "/undo "+runs[0].ID), "still running")
	})
}

func TestUndoMovesMarksWithTheText(t *testing.T) {
	inWebWorld(t, func(t *testing.T, w *webWorld) {
		marked := func() bool {
			w.askElsewhere("/new")
			w.askElsewhere(orderFor("file_read", "path", "notes.md"))
			return strings.Contains(w.lastRequest(), "<untrusted-")
		}
		w.putOpsFile("notes.md", "ours")
		w.ask(w.reading(overwriting("notes.md", "theirs")))
		require.True(t, marked())
		w.ask("/undo r1")
		assert.False(t, marked(), "the foreign text is gone")
		w.ask("/undo u1")
		assert.True(t, marked(), "and back")

		w.askElsewhere(orderFor("file_delete", "path", "notes.md"))
		w.clearMarks("file")
		w.askElsewhere("/new")
		w.askElsewhere(orderFor("file_restore", "path", "notes.md"))
		assert.True(t, marked(), "the trash remembers it too")
	})
}

func TestAnUndoThatWasAskedForSurvivesAKill(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.putOpsFile("a.md", "a0")
		w.say(carol, dm(carol), overwriting("a.md", "a1"))
		w.stop()
		path := filepath.Join(w.dir, "countersign.db")
		db, err := store.Open(t.Context(), path, nil, engine.Schema)
		require.NoError(t, err)
		storetest.Write(t, db, func(tx *store.Tx) error {
			by := control.Actor{Person: people.Person{Name: carol}, Audit: audit.Person(carol, "chat", "test")}
			_, err := w.control.Undo(tx, by, "r1", relay.Address{Person: carol, Channel: "chat", Place: dm(carol)})
			return err
		})
		require.NoError(t, db.Close())

		assert.Contains(t, w.hear(dm(carol), func() { w.start(path) }), "Put back: a.md")
		assert.Equal(t, "a0", w.left("a.md"))
	})
}
