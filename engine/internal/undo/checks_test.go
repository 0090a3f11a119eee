package undo

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/agent"
)

func TestDoctorWarnsOfAFullStoreUntilItIsEmptied(t *testing.T) {
	d := newDesk(t)
	a := &agent.Agent{ID: "ops", Dir: filepath.Dir(d.Trash)}
	limits.store = 10
	d.put("f", "123456789")
	assert.Empty(t, Checks(a))
	require.NoError(t, d.change("f", "new", nil))
	require.Len(t, Checks(a), 1)

	require.NoError(t, os.RemoveAll(versionsIn(d.Trash)))
	assert.Empty(t, Checks(a))
	assert.NoError(t, d.change("f", "newer", nil))
}
