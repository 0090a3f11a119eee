package tasks_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "countersign/engine/internal/enginetest"
	"countersign/taskboard"
)

// saveFile writes a task file, or removes it if content is empty, and waits until it is picked up.
func saveFile(w *World, id, content string) {
	path := filepath.Join(w.TasksDir, id+".md")
	if content == "" {
		require.NoError(w.T, os.Remove(path))
	} else {
		require.NoError(w.T, os.WriteFile(path, []byte(content), 0o600))
		require.NoError(w.T, os.Chtimes(path, time.Now(), time.Now()))
	}
	w.DB.WakeAll()
	w.Wait(3 * time.Second)
}

func TestTaskFileLifeCycle(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.WatchTaskFiles()
		saveFile(w, "once", "\ufeff\r\n---\r\nTitle: Note: #1\r\n---\r\nfirst\r\n")
		assert.Contains(t, w.Transcript(DM(Alice)), "Note: #1")
		w.Crash(time.Hour)
		saveFile(w, "once", TaskFile("second", "title: Edited"))
		assert.Equal(t, "Edited", w.Task("once").Title)
		assert.Len(t, w.Requests(), 1, "neither a restart nor an edit runs it again")

		saveFile(w, "job", TaskFile("old text", "schedule: * * * * *"))
		saveFile(w, "job", TaskFile("good text", "schedule: * * * * *"))
		saveFile(w, "job", TaskFile("bad text", "schedule: * * * * *", "asignee: ops"))
		w.Crash(0)
		w.Wait(time.Minute)
		assert.Equal(t, 1, strings.Count(w.Transcript(DM(Alice)), "asignee"), w.Transcript(DM(Alice)))
		assert.Regexp(t, `job\.md.*3`, w.Transcript(DM(Alice)))
		assert.Equal(t, 1, w.TimesTold("good text"))

		saveFile(w, "job", "")
		w.ExpectStatus(taskboard.Canceled, "job")
		assert.Contains(t, w.Say(Alice, Room, "/reopen job"), "put it back")
		saveFile(w, "job", TaskFile("other text", "schedule: never"))
		assert.Contains(t, w.Say(Alice, Room, "/reopen job"), "put it back", "an invalid namesake must not revive the removed text")
		saveFile(w, "job", TaskFile("good text", "schedule: * * * * *"))
		w.ExpectStatus(taskboard.Todo, "job")

		saveFile(w, "chore", TaskFile("sweep", "assignee: @human"))
		saveFile(w, "chore", TaskFile("sweep", "assignee: @carol"))
		assert.Empty(t, w.WithButton(DM(Alice), "Done"))
		saveFile(w, "chore", TaskFile("mop", "assignee: @carol"))
		assert.Contains(t, w.OnlyCard(DM(Carol), "Done").Text, "mop")
		saveFile(w, "chore", "")
		w.ExpectNoButtons()
	})
}

func TestTaskFilesThatBlockEachOther(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.WatchTaskFiles("a", TaskFile("do a", "blocked_by: b"), "b", TaskFile("do b", "blocked_by: a"))
		w.Crash(0)
		assert.Equal(t, 2, strings.Count(w.Transcript(DM(Alice)), "cycle"), w.Transcript(DM(Alice)))
		saveFile(w, "b", TaskFile("do b", "assignee: @carol"))
		w.ExpectStatus(taskboard.Blocked, "a")
		assert.Empty(t, w.Requests())
		w.Press(Carol, w.OnlyCard(DM(Carol), "Done"), "Done")
		w.ExpectStatus(taskboard.Done, "a", "b")
		assert.Len(t, w.Requests(), 1)
	})
}

func TestAChainOfTaskFilesCostsLinearWork(t *testing.T) {
	name := func(i int) string { return fmt.Sprintf("job%03d", i) }
	for shape, c := range map[string]struct{ last, problem string }{
		"chain":               {"at: 2100-01-01", ""},
		"cycle":               {"blocked_by: job000", "that is a cycle"},
		"behind a wrong file": {"schedule: never", "whose file must be mended first"},
	} {
		t.Run(shape, func(t *testing.T) {
			ExpectLinearWork(t, modules, 500, func(w *World, size int) {
				var files []string
				for i := range size - 1 {
					files = append(files, name(i), TaskFile("Work", "blocked_by: "+name(i+1)))
				}
				w.WatchTaskFiles(append(files, name(size-1), TaskFile("Work", c.last))...)
			}, func(t *testing.T, w *World, size int) {
				states, err := taskboard.Files(w.DB)
				require.NoError(t, err)
				require.Len(t, states, size)
				for _, state := range states[:size-1] {
					require.Contains(t, state.Problem, c.problem)
					require.Less(t, len(state.Problem), 400)
					if c.problem == "" {
						w.ExpectStatus(taskboard.Blocked, state.ID)
					}
				}
			})
		})
	}
}

func TestTaskFileNamedLikeAKeyIsRefused(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.LoadTaskFiles(Secret, TaskFile("Water the plants."), "AKIAA1B2C3D4E5A1B2C3", TaskFile("Water the plants."))
		assert.Contains(t, w.Transcript(DM(Alice)), "the file's name holds a secret")
		assert.Zero(t, w.CountRows("tasks"))
		assert.Zero(t, w.CountRows(`task_files WHERE id != '[secret]'`))
	})
}
