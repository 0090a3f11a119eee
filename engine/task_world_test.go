package engine_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/channel/channeltest"
	"countersign/engine/instance"
	"countersign/engine/model"
	"countersign/taskboard"
)

type behaviour = func(context.Context, model.Request) (model.Reply, error)

func breaksDown(context.Context, model.Request) (model.Reply, error) {
	return model.Reply{}, errors.New("out of order")
}

func answersAfter(d time.Duration, text string) behaviour {
	return func(ctx context.Context, _ model.Request) (model.Reply, error) {
		select {
		case <-time.After(d):
			return says(text), nil
		case <-ctx.Done():
			return model.Reply{}, ctx.Err()
		}
	}
}

// changeSettings works on a copy of the registry and its agents, as a reload does.
func (w *world) changeSettings(change func(*instance.Settings)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	registry := *w.registry
	registry.Agents = nil
	for _, a := range w.registry.Agents {
		copied := *a
		registry.Agents = append(registry.Agents, &copied)
	}
	change(&registry)
	w.registry = &registry
}

// cast gives agents their own behaviour. The others obey.
func (w *world) cast(roles map[string]behaviour) {
	w.changeSettings(func(r *instance.Settings) {
		for _, a := range r.Agents {
			a.Model = a.ID
		}
	})
	w.setScript(func(ctx context.Context, r model.Request) (model.Reply, error) {
		if role := roles[r.Model]; role != nil {
			return role(ctx, r)
		}
		return obey(ctx, r)
	})
}

// orderFor writes an order for obey, from the arguments' names and values in turn.
func orderFor(tool string, pairs ...any) string {
	args := map[string]any{}
	for pair := range slices.Chunk(pairs, 2) {
		args[pair[0].(string)] = pair[1]
	}
	data, _ := json.Marshal(args)
	return "call " + tool + " " + string(data)
}

// watchFiles restarts the instance with a task folder, to which it writes names and contents in turn.
func (w *world) watchFiles(pairs ...string) {
	w.tasksDir = filepath.Join(w.dir, "tasks")
	require.NoError(w.t, os.MkdirAll(w.tasksDir, 0o700))
	for pair := range slices.Chunk(pairs, 2) {
		require.NoError(w.t, os.WriteFile(filepath.Join(w.tasksDir, pair[0]+".md"), []byte(pair[1]), 0o600))
	}
	w.crash(0)
}

// loadFiles is watchFiles for a folder that is not looked at again.
func (w *world) loadFiles(pairs ...string) {
	w.watchFiles(pairs...)
	w.tasksDir = ""
	w.crash(0)
}

// saveFile writes a task file, or removes it if content is empty, and waits until it is picked up.
func (w *world) saveFile(id, content string) {
	path := filepath.Join(w.tasksDir, id+".md")
	if content == "" {
		require.NoError(w.t, os.Remove(path))
	} else {
		require.NoError(w.t, os.WriteFile(path, []byte(content), 0o600))
		require.NoError(w.t, os.Chtimes(path, time.Now(), time.Now()))
	}
	w.db.WakeAll()
	w.wait(3 * time.Second)
}

func taskFile(body string, keys ...string) string {
	return "---\n" + strings.Join(keys, "\n") + "\n---\n" + body + "\n"
}

func (w *world) below(id string) []taskboard.Task {
	children, err := taskboard.Children(w.db, id, 1000)
	require.NoError(w.t, err)
	return children
}

func (w *world) expect(status taskboard.Status, ids ...string) {
	w.t.Helper()
	for _, id := range ids {
		assert.Equal(w.t, status, w.task(id).Status, "%s: %s", id, w.task(id).Result)
	}
}

func (w *world) onlyCard(at channel.Place, label string) channeltest.Post {
	w.t.Helper()
	cards := w.withButton(at, label)
	require.Len(w.t, cards, 1, w.text(at))
	return cards[0]
}

func (w *world) expectNoButtons() {
	w.t.Helper()
	for _, at := range []channel.Place{room, dm(alice), dm(bob), dm(carol)} {
		for _, post := range w.chat.Posts(at) {
			assert.Empty(w.t, post.Buttons, post.Text)
		}
	}
}

// timesTold counts the model calls whose newest message has the text.
func (w *world) timesTold(text string) int {
	return len(slices.DeleteFunc(w.asked(), func(r model.Request) bool {
		return !strings.Contains(r.Messages[len(r.Messages)-1].Content, text)
	}))
}
