package filequeue

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/tool"
)

func TestCallsWaitOnlyForThoseInTheirWay(t *testing.T) {
	dir, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(dir, link))
	require.NoError(t, os.Mkdir(filepath.Join(dir, "inner"), 0o700))
	const never, untilReady, untilDone = 0, 1, 2
	for name, c := range map[string]struct {
		first, second Use
		dir, file     string
		waits         int
	}{
		"plain commands":               {SharedRun, SharedRun, dir, ".", never},
		"a script after a command":     {SharedRun, ExclusiveRun, dir, ".", untilDone},
		"a command after a script":     {ExclusiveRun, SharedRun, dir, ".", untilDone},
		"through a link":               {ExclusiveRun, SharedRun, link, ".", untilDone},
		"in a nested workspace":        {ExclusiveRun, SharedRun, filepath.Join(dir, "inner"), ".", untilDone},
		"in another workspace":         {ExclusiveRun, ExclusiveRun, t.TempDir(), ".", never},
		"a mount after a command":      {SharedRun, MountingRun, dir, ".", untilDone},
		"a command after a mount":      {MountingRun, SharedRun, dir, ".", untilReady},
		"a write to the script":        {Freezing, writing, dir, "build.sh", untilDone},
		"a write to another file":      {Freezing, writing, dir, "notes.md", untilReady},
		"a check of files being saved": {writing, Freezing, dir, ".", untilDone},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				first, err := Enter(t.Context(), c.first, dir, ".", time.Minute)
				require.NoError(t, err)
				go func() {
					time.Sleep(untilReady * time.Second)
					first.Covers = func(name string) bool { return name == "build.sh" }
					first.SetReady()
					time.Sleep((untilDone - untilReady) * time.Second)
					first.Leave()
				}()
				began := time.Now()
				second, err := Enter(t.Context(), c.second, c.dir, c.file, time.Minute)
				require.NoError(t, err)
				assert.Equal(t, time.Duration(c.waits)*time.Second, time.Since(began))
				second.Leave()
				<-first.done
				assert.Empty(t, queue.tickets)
			})
		})
	}
}

func TestAFileToolGivesUpOnAFileThatKeepsRunning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		call, written := tool.Call{Workspace: t.TempDir()}, 0
		write := Guard(tool.Set{Tools: []tool.Tool{{
			Effect: tool.Write, Files: func(tool.Call) tool.Files { return tool.Files{Path: "build.sh", Writes: true} },
			Run: func(context.Context, tool.Call) (tool.Result, error) {
				written++
				return tool.Result{}, nil
			},
		}}}).Tools[0].Run
		freeze, err := Enter(t.Context(), Freezing, call.Workspace, ".", time.Minute)
		require.NoError(t, err)
		_, err = write(t.Context(), call)
		assert.ErrorContains(t, err, "build.sh was not changed")
		freeze.Leave()
		_, err = write(t.Context(), call)
		assert.NoError(t, err)
		assert.Equal(t, 1, written)
	})
}
