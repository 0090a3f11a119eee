package sandbox

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAPinHoldsWhateverTheFileSays(t *testing.T) {
	spec := shell(t, "exec 2>/dev/null; echo 'echo written' >b.sh; echo 'echo moved' >c; mv c b.sh; ./b.sh")
	write(t, "echo on disk", spec.Workspace, "b.sh")
	spec.Pins = map[string]Pin{"b.sh": {Content: "echo pinned", Mode: 0o700}}
	assert.Equal(t, "pinned\n", output(t, spec))
}

func TestCodeIsStoppedWhenAnotherProgramReplacesAPinnedFile(t *testing.T) {
	spec := shell(t, "touch up; sleep 20; sh b.sh")
	script, other := write(t, "echo pinned", spec.Workspace, "b.sh"), write(t, "echo replaced", spec.Workspace, "other")
	spec.Pins = map[string]Pin{"b.sh": {Content: "echo pinned", Mode: 0o600}}
	ended := make(chan error, 1)
	go func() {
		_, err := Run(t.Context(), spec)
		ended <- err
	}()
	require.Eventually(t, func() bool {
		_, err := os.Stat(filepath.Join(spec.Workspace, "up"))
		return err == nil
	}, 20*time.Second, 10*time.Millisecond)
	require.NoError(t, os.Rename(other, script))
	assert.ErrorContains(t, <-ended, "was replaced")
}
