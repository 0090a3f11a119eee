package sandbox

import (
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAServerIsStoppedBeforeItFillsTheDisk(t *testing.T) {
	disk := smallDisk(t)
	if disk == "" {
		return
	}
	spec := shell(t, "for i in $(seq 300); do head -c 1M /dev/zero >$i; sleep 0.01; done")
	spec.Workspace = disk
	p, err := StartServer(t.Context(), spec, io.Discard)
	require.NoError(t, err)
	assert.ErrorContains(t, p.Wait(), "its disk is nearly full")
	free, _, err := diskOf(disk)
	require.NoError(t, err)
	assert.Positive(t, free.bytes)
}
