package engine_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTaskFileNamedLikeAKeyIsRefused(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.loadFiles(secret, taskFile("Water the plants."), "AKIAA1B2C3D4E5A1B2C3", taskFile("Water the plants."))
		assert.Contains(t, w.text(dm(alice)), "the file's name holds a secret")
		assert.Zero(t, w.rowsIn("tasks"))
		assert.Zero(t, w.rowsIn(`task_files WHERE id != '[secret]'`))
	})
}
