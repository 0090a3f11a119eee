package enginetest

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"countersign/channel"
)

// PutFile writes a file below the agents' folder.
func (w *World) PutFile(path, text string) {
	path = filepath.Join(w.Dir, path)
	require.NoError(w.T, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(w.T, os.WriteFile(path, []byte(text), 0o600))
}

// OpsPath returns the path of a file in the workspace of ops.
func (w *World) OpsPath(name string) string {
	return filepath.Join(w.Settings().Get("ops").Workspace(), name)
}

// PutOpsFile writes a file in the workspace of ops.
func (w *World) PutOpsFile(name, content string) {
	require.NoError(w.T, os.MkdirAll(filepath.Dir(w.OpsPath(name)), 0o700))
	require.NoError(w.T, os.WriteFile(w.OpsPath(name), []byte(content), 0o600))
}

// ReadOpsFile returns a file in the workspace of ops, or "".
func (w *World) ReadOpsFile(name string) string {
	text, _ := os.ReadFile(filepath.Join(w.Settings().Get("ops").Workspace(), name))
	return string(text)
}

// PayslipPath is where [World.SendPayslip] leaves its file when it is sent in a direct chat.
const PayslipPath = "uploads/private/payslip.txt"

// SendPayslip adds the member dora, uploads a file as her, and returns what the bot posted there since.
func (w *World) SendPayslip(at channel.Place, caption string) string {
	w.AddPerson("dora", w.Chat.Account())
	return w.Hear(at, func() { w.Chat.Upload(at, caption, channel.File{Name: "payslip.txt", Data: []byte("net pay 4321")}) })
}

// DoraSays posts in the direct chat of the person whom [World.SendPayslip] added.
func (w *World) DoraSays(text string) string {
	return w.Say(w.Chat.Account(), DM(w.Chat.Account()), text)
}

// TaskFile returns the content of a task file, with the keys as lines of its front matter.
func TaskFile(body string, keys ...string) string {
	return "---\n" + strings.Join(keys, "\n") + "\n---\n" + body + "\n"
}

// WatchTaskFiles restarts the instance with a task folder, to which it writes names and contents in turn.
func (w *World) WatchTaskFiles(pairs ...string) {
	w.TasksDir = filepath.Join(w.Dir, "tasks")
	require.NoError(w.T, os.MkdirAll(w.TasksDir, 0o700))
	for pair := range slices.Chunk(pairs, 2) {
		require.NoError(w.T, os.WriteFile(filepath.Join(w.TasksDir, pair[0]+".md"), []byte(pair[1]), 0o600))
	}
	w.Crash(0)
}

// LoadTaskFiles is [World.WatchTaskFiles] for a folder that is not looked at again.
func (w *World) LoadTaskFiles(pairs ...string) {
	w.WatchTaskFiles(pairs...)
	w.TasksDir = ""
	w.Crash(0)
}
